#include "protocol/pt/protocol.h"

#include "protocol/pt/decoder.h"
#include "protocol/pt/dump.h"
#include "protocol/pt/info.h"
#include "protocol/pt/metadata.h"

static struct hwt_error *list_packets(const struct recording *recording, void *state,
				      struct bytes buffer, FILE *out)
{
	(void)state;
	pt_dump(recording->pager, buffer, out);
	return NULL;
}

const struct protocol pt_protocol = {
	.kind = (enum trace_kind)1,
	.name = "Intel PT",
	.read_metadata = pt_setup_read,
	.raw = &pt_raw_ops,
	.open_decoder = pt_decoder_open,
	.samples = &pt_sample_rules,
	.recording = &pt_recording_ops,
	.dump.list = list_packets,
	.info.clock_name = "TSC",
	.info.queues_title = "Streams",
	.info.why_untimed = pt_why_untimed,
	.info.print_setup = pt_print_setup,
	.native_isa = ISA_X86_64,
	.log_file = "intel_pt.log",
};
