/* What the user tells of a bare CoreSight dump, in place of its trace unit's registers. */
#pragma once

#include "input/raw/raw.h"
#include "protocol/coresight/names.h"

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

/* False if there is none of that name. */
bool arm_options_set_register(struct arm_options *arm, const char *name, size_t length,
			      uint32_t value);

/* Checks them against the protocol, and fills in `raw`. */
MUST_CHECK struct hwt_error *arm_options_apply(const struct arm_options *arm,
					       struct raw_options *raw);
