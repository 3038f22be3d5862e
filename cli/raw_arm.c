#include "raw_arm.h"

#include <stddef.h>
#include <strings.h>

#include "base/nearest.h"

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
	return suggest_among("none memory tpiu dstream", argument,
			     error_new(HWT_ERROR_USAGE, "expected none, memory, tpiu or dstream"));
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

	uint64_t value = 0;
	struct hwt_error *error =
		argument[length] ? parse_numbers(argument + length + 1, 1, UINT32_MAX, &value)
				 : NULL;

	if (error || (argument[length] && arm_options_set_register(arm, argument, length, value)))
		return error;

	struct nearest nearest = nearest_to(argument, length);
	for (size_t i = 0; argument[length] && i < ETM_REGISTER_COUNT; i++)
		nearest_consider(&nearest, etm_registers[i].name);
	return nearest_suggest(
		&nearest,
		error_new(HWT_ERROR_USAGE,
			  "expected NAME=VALUE for TRCCONFIGR, TRCIDR0, TRCIDR1, TRCIDR2, "
			  "TRCIDR8, TRCDEVARCH, ETMCR, ETMIDR or ETMCCER"));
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
