/* What people and debuggers call Arm's cores, trace units and registers. Any case will do. */
#pragma once

#include "protocol/coresight/config.h"

/* The registers that decoding depends on. */
struct etm_register {
	const char *name;
	/* ETMv3 and PTM have one set, and ETMv4 and ETE another. */
	bool since_v4;
	/* A snapshot must give it. */
	bool essential;
	/* Of its value in struct etm_source. */
	size_t offset;
};

enum {
	ETM_REGISTER_COUNT = 9,
	/* Higher ones are reserved, and 0 marks padding. */
	ETM_LAST_TRACE_ID = 0x6f,
};

extern const struct etm_register etm_registers[ETM_REGISTER_COUNT];

static inline bool etm_has_register(enum etm_protocol protocol, const struct etm_register *reg)
{
	return reg->since_v4 == (protocol >= ETM_V4);
}

static inline void etm_set_register(struct etm_source *source, const struct etm_register *reg,
				    uint32_t value)
{
	memcpy((char *)source + reg->offset, &value, sizeof(value));
}

/* "ETM4.2", "ETMv3", "ETE", "PFT1.1" and so on. False for what does not trace instructions. */
bool etm_parse_protocol(const char *name, enum etm_protocol *protocol);

/*
 * Sets `profile` and `architecture` from "Cortex-M4", "Neoverse-N1", "ARMv8.1-M", "ARM-AA64", or a
 * profile's letter. `protocol` must be set. An unknown name gives false, and the A profile.
 */
bool etm_parse_core(const char *name, struct etm_source *source);

/* Gives the registers the values that are usual for the source's protocol and profile. */
void etm_assume_registers(struct etm_source *source);
