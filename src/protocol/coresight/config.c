#include "protocol/coresight/config.h"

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
