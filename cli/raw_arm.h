/* The options that tell of a bare CoreSight dump what its trace unit's registers would. */
#pragma once

#include "input/etm_names.h"
#include "input/raw.h"
#include "options.h"

struct arm_options {
	const char *profile;
	uint8_t trace_id;
	bool has_framing;
	enum etm_framing framing;
	bool has_register[ETM_REGISTER_COUNT];
	uint32_t registers[ETM_REGISTER_COUNT];
	/* This one is for snapshots too. */
	uint64_t timestamp_hz;
};

/* Their target is a struct arm_options. */
extern const struct cli_option arm_options[];

/* The name of one that was given and is only for bare dumps, or NULL. */
const char *arm_option_given(const struct arm_options *arm);

/* Checks them against the protocol, and fills in `raw`. */
MUST_CHECK struct hwt_error *arm_options_apply(const struct arm_options *arm,
					       struct raw_options *raw);
