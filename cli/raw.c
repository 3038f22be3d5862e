#include "raw.h"

#include <stddef.h>

#include "base/nearest.h"

static struct hwt_error *take_kind(void *target, const char *argument)
{
	struct raw_options *raw = target;

	if (strcmp(argument, "pt") == 0)
		raw->kind = TRACE_INTEL_PT;
	else if (etm_parse_protocol(argument, &raw->etm.protocol))
		raw->kind = TRACE_CORESIGHT;
	else
		return suggest_among(
			"pt etm4 ete etm3 ptm", argument,
			error_new(HWT_ERROR_USAGE, "expected pt, etm4, ete, etm3 or ptm"));
	return NULL;
}

struct hwt_error *take_image(void *target, const char *argument)
{
	struct raw_options *raw = target;
	return vector_push(&raw->images, argument) ? NULL : error_no_memory();
}

static struct hwt_error *take_cpu_model(void *target, const char *argument)
{
	struct pt_config *pt = target;
	uint64_t numbers[3] = {0};
	struct hwt_error *error = parse_numbers(argument, 3, UINT16_MAX, numbers);

	pt->family = numbers[0];
	pt->model = numbers[1];
	pt->stepping = numbers[2];
	return error;
}

static struct hwt_error *take_mtc_period(void *target, const char *argument)
{
	struct pt_config *pt = target;
	uint64_t period = 0;
	struct hwt_error *error = parse_numbers(argument, 1, PT_MAX_MTC_PERIOD, &period);

	pt->mtc = true;
	pt->mtc_period = period;
	return error;
}

static struct hwt_error *take_crystal_ratio(void *target, const char *argument)
{
	struct pt_config *pt = target;
	uint64_t numbers[2] = {0};
	struct hwt_error *error = parse_numbers(argument, 2, UINT32_MAX, numbers);

	pt->tsc_ctc_numerator = numbers[0];
	pt->tsc_ctc_denominator = numbers[1];
	if (!error && (!numbers[0] || !numbers[1]))
		return error_new(HWT_ERROR_USAGE, "neither number can be 0");
	return error;
}

static struct hwt_error *add_range(struct raw_options *raw, const char *argument, bool stops)
{
	uint64_t numbers[2] = {0};
	struct hwt_error *error = parse_numbers(argument, 2, UINT64_MAX, numbers);

	if (error)
		return error;
	if (!numbers[1] || numbers[1] - 1 > UINT64_MAX - numbers[0])
		return error_new(HWT_ERROR_USAGE,
				 "the range is empty, or goes past the last address");
	if (raw->range_count == PT_MAX_ADDRESS_RANGES)
		return error_new(HWT_ERROR_USAGE, "a CPU has at most %d address ranges",
				 PT_MAX_ADDRESS_RANGES);
	raw->ranges[raw->range_count++] =
		(struct address_filter_range){numbers[0], numbers[1], stops};
	return NULL;
}

static struct hwt_error *take_filter_range(void *target, const char *argument)
{
	return add_range(target, argument, false);
}

static struct hwt_error *take_stop_range(void *target, const char *argument)
{
	return add_range(target, argument, true);
}

const struct cli_option raw_options[] = {
	{"raw", 0, "KIND", "the input is bare trace bytes: pt, etm4, ete, etm3 or ptm", take_kind,
	 0},
	{"image", 0, "FILE[@ADDRESS[:OFFSET:SIZE]]",
	 "an ELF, Intel HEX or S-record file, or code at an address;\ncan be repeated, and is for Arm snapshots too",
	 take_image, 0},
	{"pages", 0, "PREFIX", "code as a page dump: PREFIX.addr and PREFIX.dump", take_string,
	 offsetof(struct raw_options, pages)},
	{0},
};

const struct cli_option pt_options[] = {
	{"cpu-model", 0, "F/M/S", "family, model and stepping, for the CPU's errata",
	 take_cpu_model, offsetof(struct raw_options, pt)},
	{"filter-range", 0, "START/SIZE", "an address filter that was set; can be repeated",
	 take_filter_range, 0},
	{"stop-range", 0, "START/SIZE", "the same for a range that stops the trace",
	 take_stop_range, 0},
	{"nominal-ratio", 0, "N", "the TSC's rate in units of 100 MHz; gives samples a time",
	 take_u32, offsetof(struct raw_options, pt.nominal_ratio)},
	{"mtc-period", 0, "N", "the MTC frequency that was set, 0 to 15", take_mtc_period,
	 offsetof(struct raw_options, pt)},
	{"tsc-ctc-ratio", 0, "N/D", "EBX/EAX of CPUID leaf 0x15", take_crystal_ratio,
	 offsetof(struct raw_options, pt)},
	{"time-mult", 0, "N", "convert the TSC as perf does: zero + (tsc * mult >> shift)",
	 take_u32, offsetof(struct raw_options, timebase.mult)},
	{"time-shift", 0, "N", "see --time-mult", take_u32,
	 offsetof(struct raw_options, timebase.shift)},
	{"time-zero", 0, "N", "see --time-mult", take_u64,
	 offsetof(struct raw_options, timebase.zero)},
	{0},
};

/* The name of one that was given, or NULL. */
static const char *pt_option_given(const struct raw_options *raw)
{
	const struct pt_config *pt = &raw->pt;
	const struct {
		bool given;
		const char *name;
	} options[] = {
		{pt->family || pt->model || pt->stepping, "--cpu-model"},
		{raw->range_count, raw->ranges[0].stops ? "--stop-range" : "--filter-range"},
		{pt->nominal_ratio, "--nominal-ratio"},
		{pt->mtc, "--mtc-period"},
		{pt->tsc_ctc_numerator, "--tsc-ctc-ratio"},
		{raw->timebase.mult, "--time-mult"},
		{raw->timebase.shift, "--time-shift"},
		{raw->timebase.zero, "--time-zero"},
	};

	for (size_t i = 0; i < ARRAY_SIZE(options); i++) {
		if (options[i].given)
			return options[i].name;
	}
	return NULL;
}

static struct hwt_error *complete_pt(struct raw_options *raw)
{
	const struct timebase *base = &raw->timebase;

	if (raw->pt.mtc != !!raw->pt.tsc_ctc_numerator)
		return error_new(HWT_ERROR_USAGE,
				 "MTC packets need both --mtc-period and --tsc-ctc-ratio");
	if (base->shift > 32)
		return error_new(HWT_ERROR_USAGE, "--time-shift is at most 32");
	if (!base->mult && (base->shift || base->zero))
		return error_new(HWT_ERROR_USAGE, "--time-shift and --time-zero need --time-mult");
	raw_assume_pt(raw);
	return NULL;
}

struct hwt_error *raw_options_complete(struct raw_options *raw, const struct arm_options *arm)
{
	const char *for_pt = pt_option_given(raw), *for_arm = arm_option_given(arm);

	if (raw->kind == TRACE_NONE)
		return raw->pages || for_pt || for_arm
			       ? error_new(HWT_ERROR_USAGE,
					   "options that describe a raw trace need --raw")
			       : NULL;
	if (raw->kind == TRACE_CORESIGHT)
		return for_pt ? error_new(HWT_ERROR_USAGE,
					  "%s is for Intel PT, not for an Arm trace", for_pt)
			      : arm_options_apply(arm, raw);
	if (for_arm || arm->timestamp_hz)
		return error_new(HWT_ERROR_USAGE, "%s is for an Arm trace, not for Intel PT",
				 for_arm ? for_arm : "--timestamp-hz");
	return complete_pt(raw);
}
