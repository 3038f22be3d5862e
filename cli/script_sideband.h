/* The options of `script` that show a recording's header and sideband. */
#pragma once

#include "options.h"

struct sideband_arguments {
	/* A bit for each PERF_RECORD_* to show. */
	uint32_t shown_records;
	bool header, header_only, no_itrace;
};

extern const struct cli_option sideband_options[];
