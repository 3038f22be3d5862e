/*
 * The packets and flow of Arm's trace units. The configuration is u8 protocol, profile,
 * architecture and framing, and then each register as u32.
 */
#include "common.h"
#include "decoding/decoding.h"
#include "protocol/coresight/config.h"
#include "protocol/coresight/protocol.h"

static void configure(struct reader *input, struct recording *recording, struct trace_queue *queue)
{
	struct etm_source source = {
		.cpu = -1, .timestamp_source = recording->timed ? ETM_TIMESTAMPS_VIRTUAL : 0};
	uint32_t *const registers[] = {&source.config, &source.idr0,	&source.idr1, &source.idr2,
				       &source.idr8,   &source.devarch, &source.ccer};

	source.protocol = read_u8(input) % (ETM_ETE + 1);
	source.profile = read_u8(input) % (ARM_PROFILE_M + 1);
	source.architecture = 7 + read_u8(input) % 3;
	struct etm_queue_config config = {read_u8(input) % (FRAMING_DSTREAM + 1), 1};
	for (size_t i = 0; i < ARRAY_SIZE(registers); i++)
		*registers[i] = read_u32(input);

	recording->kind = coresight_protocol.kind;
	struct etm_sources *sources = etm_attach_sources(recording, 1);
	REQUIRE(sources && etm_attach_queue_config(recording, queue, config));
	sources->items[sources->count++] = source;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	fuzz_decoding((struct bytes){data, size}, configure);
	return 0;
}
