/*
 * Bare Intel PT. Packets need no description, so the decoder expects all kinds. The user tells what
 * they leave out: the CPU, the address filters, and the rates of the clocks.
 */
#include <inttypes.h>

#include "input/opening.h"
#include "protocol/protocol.h"
#include "protocol/pt/config.h"

enum {
	MAX_MTC_PERIOD = 15,
	/* The most that any CPU has registers for. */
	MAX_RANGES = 4,
};

struct settings {
	struct raw_settings base;
	uint64_t cpu_model[3], nominal_ratio;
	bool has_mtc;
	uint64_t mtc_period, tsc_ctc_ratio[2];
	uint64_t time_mult, time_shift, time_zero;
	/* The start and size of the range that was given last. */
	uint64_t range[2];
	struct filter_range {
		uint64_t start, size;
		/* Tracing stops inside the range, rather than outside it. */
		bool stops;
	} ranges[MAX_RANGES];
	size_t range_count;
};

static bool take_kind(void *settings, const char *kind)
{
	(void)settings;
	return !strcmp(kind, "pt");
}

static struct hwt_error *add_range(struct settings *raw, bool stops)
{
	struct filter_range range = {raw->range[0], raw->range[1], stops};

	if (!range.size || range.size - 1 > UINT64_MAX - range.start)
		return error_new(HWT_ERROR_USAGE,
				 "the range is empty, or goes past the last address");
	if (raw->range_count == MAX_RANGES)
		return error_new(HWT_ERROR_USAGE, "a CPU has at most %d address ranges",
				 MAX_RANGES);
	raw->ranges[raw->range_count++] = range;
	return NULL;
}

static struct hwt_error *take_filter_range(void *settings)
{
	return add_range(settings, false);
}

static struct hwt_error *take_stop_range(void *settings)
{
	return add_range(settings, true);
}

static struct hwt_error *take_mtc_period(void *settings)
{
	((struct settings *)settings)->has_mtc = true;
	return NULL;
}

static struct hwt_error *take_crystal_ratio(void *settings)
{
	const uint64_t *ratio = ((struct settings *)settings)->tsc_ctc_ratio;

	return ratio[0] && ratio[1] ? NULL : error_new(HWT_ERROR_USAGE, "neither number can be 0");
}

#define AT(member) offsetof(struct settings, member)

static const struct raw_option options[] = {
	{"cpu-model", "F/M/S", "family, model and stepping, for the CPU's errata", UINT16_MAX,
	 AT(cpu_model), NULL},
	{"filter-range", "START/SIZE", "an address filter that was set; can be repeated",
	 UINT64_MAX, AT(range), take_filter_range},
	{"stop-range", "START/SIZE", "the same for a range that stops the trace", UINT64_MAX,
	 AT(range), take_stop_range},
	{"nominal-ratio", "N", "the TSC's rate in units of 100 MHz; gives samples a time",
	 UINT32_MAX, AT(nominal_ratio), NULL},
	{"mtc-period", "N", "the MTC frequency that was set, 0 to 15", MAX_MTC_PERIOD,
	 AT(mtc_period), take_mtc_period},
	{"tsc-ctc-ratio", "N/D", "EBX/EAX of CPUID leaf 0x15", UINT32_MAX, AT(tsc_ctc_ratio),
	 take_crystal_ratio},
	{"time-mult", "N", "convert the TSC as perf does: zero + (tsc * mult >> shift)", UINT32_MAX,
	 AT(time_mult), NULL},
	{"time-shift", "N", "see --time-mult", UINT32_MAX, AT(time_shift), NULL},
	{"time-zero", "N", "see --time-mult", UINT64_MAX, AT(time_zero), NULL},
	{0},
};

static const char *option_given(const void *settings)
{
	const struct settings *raw = settings;
	const struct {
		bool given;
		const char *name;
	} all[] = {
		{raw->cpu_model[0] || raw->cpu_model[1] || raw->cpu_model[2], "--cpu-model"},
		{raw->range_count, raw->ranges[0].stops ? "--stop-range" : "--filter-range"},
		{raw->nominal_ratio, "--nominal-ratio"},
		{raw->has_mtc, "--mtc-period"},
		{raw->tsc_ctc_ratio[0], "--tsc-ctc-ratio"},
		{raw->time_mult, "--time-mult"},
		{raw->time_shift, "--time-shift"},
		{raw->time_zero, "--time-zero"},
	};

	for (size_t i = 0; i < ARRAY_SIZE(all); i++)
		if (all[i].given)
			return all[i].name;
	return NULL;
}

static bool has_public_options(const struct hwt_memory_options *given)
{
	return given->family || given->nominal_ratio || given->tsc_ctc_numerator;
}

static struct hwt_error *take_public_options(void *settings, const struct hwt_memory_options *given)
{
	struct settings *raw = settings;

	if (given->mtc_period > MAX_MTC_PERIOD ||
	    !given->tsc_ctc_numerator != !given->tsc_ctc_denominator)
		return error_new(HWT_ERROR_USAGE,
				 "MTC packets need a period up to 15, and both parts of the ratio");
	*raw = (struct settings){
		.base = raw->base,
		.cpu_model = {given->family, given->model, given->stepping},
		.nominal_ratio = given->nominal_ratio,
		.has_mtc = given->tsc_ctc_numerator,
		.mtc_period = given->mtc_period,
		.tsc_ctc_ratio = {given->tsc_ctc_numerator, given->tsc_ctc_denominator},
	};
	return NULL;
}

/* What take_public_options() has accepted passes all of this, so these can name options. */
static struct hwt_error *check(void *settings, const char *const *images, size_t image_count)
{
	const struct settings *raw = settings;

	(void)images;
	(void)image_count;
	if (raw->has_mtc != !!raw->tsc_ctc_ratio[0])
		return error_new(HWT_ERROR_USAGE,
				 "MTC packets need both --mtc-period and --tsc-ctc-ratio");
	if (raw->time_shift > 32)
		return error_new(HWT_ERROR_USAGE, "--time-shift is at most 32");
	if (!raw->time_mult && (raw->time_shift || raw->time_zero))
		return error_new(HWT_ERROR_USAGE, "--time-shift and --time-zero need --time-mult");
	return NULL;
}

/* The TSC ticks `nominal_ratio` times in each cycle of the 100 MHz bus clock. */
static void set_clock(const struct settings *raw, struct recording *recording)
{
	enum {
		/* The most that keeps the multiplier for a 100 MHz counter within 32 bits. */
		SHIFT = 28,
		NS_A_BUS_CLOCK = 10
	};

	recording->timed = raw->time_mult || raw->nominal_ratio;
	if (raw->time_mult)
		recording->timebase = (struct timebase){
			.zero = raw->time_zero, .mult = raw->time_mult, .shift = raw->time_shift};
	else if (raw->nominal_ratio)
		recording->timebase = (struct timebase){
			.mult = MAX(((uint64_t)NS_A_BUS_CLOCK << SHIFT) / raw->nominal_ratio, 1),
			.shift = SHIFT};
}

static struct hwt_error *configure(const void *settings, struct recording *recording)
{
	const struct settings *raw = settings;
	struct pt_config config = {
		.mtc = raw->has_mtc,
		.mtc_period = raw->mtc_period,
		.tsc_ctc_numerator = raw->tsc_ctc_ratio[0],
		.tsc_ctc_denominator = raw->tsc_ctc_ratio[1],
		.nominal_ratio = raw->nominal_ratio,
		.family = raw->cpu_model[0],
		.model = raw->cpu_model[1],
		.stepping = raw->cpu_model[2],
	};

	config.tsc = config.branches = config.tnt = config.return_compression = true;
	config.ptwrite = config.power_events = config.event_trace = true;
	/* The ranges are written as the kernel takes them, which is how a perf.data has them. */
	for (size_t i = 0; i < raw->range_count; i++) {
		const struct filter_range *range = &raw->ranges[i];
		config.filter = opening_format(
			recording, "%s%s%s 0x%" PRIx64 "/0x%" PRIx64, i ? config.filter : "",
			i ? "," : "", range->stops ? "stop" : "filter", range->start, range->size);
		if (!config.filter)
			return error_no_memory();
	}
	set_clock(raw, recording);
	return pt_attach_config(recording, &config) ? NULL : error_no_memory();
}

const struct raw_ops pt_raw_ops = {
	.settings_size = sizeof(struct settings),
	.subject = "Intel PT",
	.possessive = "Intel PT's",
	.kinds = "pt",
	.title = "Raw Intel PT",
	.options = options,
	.take_kind = take_kind,
	.option_given = option_given,
	.public_kinds = 1 << HWT_INTEL_PT,
	.has_public_options = has_public_options,
	.take_public_options = take_public_options,
	.check = check,
	.configure = configure,
};
