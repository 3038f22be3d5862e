/*
 * Intel PT's packets and flow. The configuration is u16 flags, u8 MTC period and CYC threshold,
 * u8 CPU model, and as u32 the two terms of the crystal's ratio and the nominal ratio.
 */
#include "common.h"
#include "decoding/decoding.h"
#include "protocol/pt/config.h"
#include "protocol/pt/protocol.h"

static void read_flags(unsigned flags, struct recording *recording, struct pt_config *pt)
{
	bool *const settings[] = {
		&pt->tsc,
		&pt->mtc,
		&pt->cyc,
		&pt->return_compression,
		&pt->branches,
		&pt->tnt,
		&pt->ptwrite,
		&pt->power_events,
		&pt->event_trace,
		&pt->reports_interrupt_flag,
		&recording->snapshots,
	};

	for (size_t i = 0; i < ARRAY_SIZE(settings); i++, flags >>= 1)
		*settings[i] = flags & 1;
	if (flags & 1)
		pt->filter = "filter 0x20/0x100@/dev/null/code,stop 0x40/0x10@/dev/null/code";
}

static void configure(struct reader *input, struct recording *recording, struct trace_queue *queue)
{
	struct pt_config config = {0}, *pt = &config;

	(void)queue;
	recording->kind = pt_protocol.kind;
	read_flags(read_u16(input), recording, pt);

	uint8_t periods = read_u8(input);
	pt->mtc_period = periods & 0xf;
	pt->cyc_threshold = periods >> 4;
	pt->family = 6;
	pt->model = read_u8(input);
	pt->tsc_ctc_numerator = read_u32(input);
	pt->tsc_ctc_denominator = read_u32(input);
	if (!pt->tsc_ctc_numerator || !pt->tsc_ctc_denominator)
		pt->tsc_ctc_numerator = pt->tsc_ctc_denominator = 0;
	pt->nominal_ratio = read_u32(input);
	REQUIRE(pt_attach_config(recording, pt));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	fuzz_decoding((struct bytes){data, size}, configure);
	return 0;
}
