/*
 * The packets and flow of Arm's trace units. The configuration is u8 protocol, profile,
 * architecture and framing, and then each register as u32.
 */
#include "common.h"
#include "decoding/decoding.h"

static void configure(struct reader *input, struct recording *recording, struct trace_queue *queue)
{
	struct etm_source source = {
		.cpu = -1, .timestamp_source = recording->timed ? ETM_TIMESTAMPS_VIRTUAL : 0};
	uint32_t *const registers[] = {&source.config, &source.idr0,	&source.idr1, &source.idr2,
				       &source.idr8,   &source.devarch, &source.ccer};

	source.protocol = read_u8(input) % (ETM_ETE + 1);
	source.profile = read_u8(input) % (ARM_PROFILE_M + 1);
	source.architecture = 7 + read_u8(input) % 3;
	queue->framing = read_u8(input) % (FRAMING_DSTREAM + 1);
	queue->source_mask = 1;
	for (size_t i = 0; i < ARRAY_SIZE(registers); i++)
		*registers[i] = read_u32(input);

	recording->kind = TRACE_CORESIGHT;
	REQUIRE(vector_push(&recording->etm_sources, source));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	fuzz_decoding((struct bytes){data, size}, configure);
	return 0;
}
