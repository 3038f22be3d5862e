#include "protocol/coresight/raw.h"

#include <strings.h>

#include "input/raw/firmware.h"

enum {
	TRCCONFIGR_TS = 1 << 11,
	ETMCR_TIMESTAMPS = 1 << 28,
};

bool arm_options_set_register(struct arm_options *arm, const char *name, size_t length,
			      uint32_t value)
{
	for (size_t i = 0; i < ETM_REGISTER_COUNT; i++) {
		const char *known = etm_registers[i].name;
		if (strlen(known) == length && !strncasecmp(name, known, length)) {
			arm->has_register[i] = true;
			arm->registers[i] = value;
			return true;
		}
	}
	return false;
}

static struct hwt_error *apply_registers(const struct arm_options *arm, struct etm_source *source)
{
	etm_assume_registers(source);
	if (arm->timestamp_hz)
		source->config |= source->protocol >= ETM_V4 ? TRCCONFIGR_TS : ETMCR_TIMESTAMPS;
	for (size_t i = 0; i < ETM_REGISTER_COUNT; i++) {
		const struct etm_register *reg = &etm_registers[i];

		if (!arm->has_register[i])
			continue;
		if (!etm_has_register(source->protocol, reg))
			return error_new(HWT_ERROR_USAGE, "--reg %s needs --raw %s", reg->name,
					 reg->since_v4 ? "etm4 or ete" : "etm3 or ptm");
		etm_set_register(source, reg, arm->registers[i]);
	}
	return NULL;
}

/* The profile that the first firmware among the images was built for. */
static const char *assume_profile(const struct raw_options *raw)
{
	vector_for_each(image, &raw->images) {
		const char *profile = firmware_profile(*image);
		if (profile)
			return profile;
	}
	return "a";
}

struct hwt_error *arm_options_apply(const struct arm_options *arm, struct raw_options *raw)
{
	if (!etm_parse_core(arm->profile ? arm->profile : assume_profile(raw), &raw->etm))
		return error_new(
			HWT_ERROR_USAGE,
			"--profile %s: expected a, r, m or a name such as cortex-a53 or armv8.1-m",
			arm->profile);

	raw->has_framing = arm->has_framing;
	raw->framing = arm->framing;
	raw->timed = arm->timestamp_hz;
	if (raw->timed)
		raw->timebase = timebase_of_rate(arm->timestamp_hz);
	raw->etm.cpu = -1;
	raw->etm.trace_id = arm->trace_id;
	raw->etm.timestamp_source = raw->timed ? ETM_TIMESTAMPS_VIRTUAL : 0;
	return apply_registers(arm, &raw->etm);
}
