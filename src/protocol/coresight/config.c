#include "protocol/coresight/config.h"

struct etm_sources *etm_attach_sources(struct recording *recording, size_t room)
{
	struct etm_sources *sources =
		arena_alloc(&recording->arena, sizeof(*sources) + room * sizeof(struct etm_source));

	if (sources)
		*sources = (struct etm_sources){(struct etm_source *)(sources + 1), 0};
	recording->has_coarse_time = true;
	return recording->config = sources;
}

bool etm_attach_queue_config(struct recording *recording, struct trace_queue *queue,
			     struct etm_queue_config config)
{
	queue->config = arena_alloc(&recording->arena, sizeof(config));
	return queue->config && memcpy(queue->config, &config, sizeof(config));
}

const char *etm_protocol_name(enum etm_protocol protocol)
{
	static const char *const names[] = {
		[ETM_V3] = "ETMv3", [ETM_PTM] = "PTM", [ETM_V4] = "ETMv4", [ETM_ETE] = "ETE"};
	return names[protocol];
}

const char *etm_framing_name(enum etm_framing framing)
{
	static const char *const names[] = {
		[FRAMING_NONE] = "no frames",
		[FRAMING_MEMORY] = "frames",
		[FRAMING_PORT] = "TPIU frames",
		[FRAMING_DSTREAM] = "DSTREAM blocks",
	};
	return names[framing];
}
