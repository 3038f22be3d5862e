#include "raw_arm.h"

#include <stddef.h>
#include <strings.h>

#include "input/firmware.h"

enum {
	TRCCONFIGR_TS = 1 << 11,
	ETMCR_TIMESTAMPS = 1 << 28,
};

static struct hwt_error *take_framing(void *target, const char *argument)
{
	static const char *const names[] = {
		[FRAMING_NONE] = "none",
		[FRAMING_MEMORY] = "memory",
		[FRAMING_PORT] = "tpiu",
		[FRAMING_DSTREAM] = "dstream",
	};
	struct arm_options *arm = target;

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		if (!strcasecmp(argument, names[i])) {
			arm->has_framing = true;
			arm->framing = (enum etm_framing)i;
			return NULL;
		}
	}
	return error_new(HWT_ERROR_USAGE, "expected none, memory, tpiu or dstream");
}

static struct hwt_error *take_trace_id(void *target, const char *argument)
{
	uint64_t id = 0;
	struct hwt_error *error = parse_numbers(argument, 1, ETM_LAST_TRACE_ID, &id);

	*(uint8_t *)target = (uint8_t)id;
	return error || id ? error : error_new(HWT_ERROR_USAGE, "no source has the ID 0");
}

static struct hwt_error *take_register(void *target, const char *argument)
{
	struct arm_options *arm = target;
	size_t length = strcspn(argument, "=");

	for (size_t i = 0; argument[length] && i < ETM_REGISTER_COUNT; i++) {
		const char *name = etm_registers[i].name;
		if (strlen(name) != length || strncasecmp(argument, name, length) != 0)
			continue;

		uint64_t value = 0;
		struct hwt_error *error =
			parse_numbers(argument + length + 1, 1, UINT32_MAX, &value);
		arm->has_register[i] = true;
		arm->registers[i] = (uint32_t)value;
		return error;
	}
	return error_new(HWT_ERROR_USAGE,
			 "expected NAME=VALUE for TRCCONFIGR, TRCIDR0, TRCIDR1, TRCIDR2, "
			 "TRCIDR8, TRCDEVARCH, ETMCR, ETMIDR or ETMCCER");
}

static struct hwt_error *take_rate(void *target, const char *argument)
{
	uint64_t *hz = target;
	struct hwt_error *error = parse_numbers(argument, 1, TIMEBASE_MAX_HZ, hz);

	return error || *hz ? error : error_new(HWT_ERROR_USAGE, "the rate cannot be 0");
}

const struct cli_option arm_options[] = {
	{"profile", 0, "CORE",
	 "a, r, m or a name such as cortex-m4 (default: as the ELF file, or a)", take_string,
	 offsetof(struct arm_options, profile)},
	{"frames", 0, "KIND", "none, memory, tpiu or dstream (default: as the bytes look)",
	 take_framing, 0},
	{"trace-id", 0, "N", "the one source to take from the frames (default: all)", take_trace_id,
	 offsetof(struct arm_options, trace_id)},
	{"reg", 0, "NAME=VALUE", "a register such as TRCIDR2 or ETMCR; can be repeated",
	 take_register, 0},
	{"timestamp-hz", 0, "N", "the rate of the timestamps; gives samples a time", take_rate,
	 offsetof(struct arm_options, timestamp_hz)},
	{0},
};

const char *arm_option_given(const struct arm_options *arm)
{
	for (size_t i = 0; i < ETM_REGISTER_COUNT; i++) {
		if (arm->has_register[i])
			return "--reg";
	}
	if (arm->profile)
		return "--profile";
	if (arm->has_framing)
		return "--frames";
	return arm->trace_id ? "--trace-id" : NULL;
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
	raw->etm.virtual_time = raw->timed;
	return apply_registers(arm, &raw->etm);
}
