#include "input/trace_setup.h"

#include <inttypes.h>

#include "input/etm_setup.h"
#include "input/opening.h"
#include "input/perf_events.h"
#include "input/perf_file.h"

/* The words of Intel PT's AUXTRACE_INFO. Older files end after PT_INFO_PER_CPU. */
enum pt_info_word {
	PT_INFO_PMU_TYPE,
	PT_INFO_TIME_SHIFT,
	PT_INFO_TIME_MULT,
	PT_INFO_TIME_ZERO,
	PT_INFO_HAS_TIME_ZERO,
	PT_INFO_TSC_MASK,
	PT_INFO_NORETCOMP_MASK,
	PT_INFO_SWITCHES,
	PT_INFO_SNAPSHOTS,
	PT_INFO_PER_CPU,
	PT_INFO_MTC_MASK,
	PT_INFO_MTC_PERIOD_MASK,
	PT_INFO_TSC_CTC_NUMERATOR,
	PT_INFO_TSC_CTC_DENOMINATOR,
	PT_INFO_CYC_MASK,
	PT_INFO_NOMINAL_RATIO,
	PT_INFO_FILTER_LENGTH,
	PT_INFO_WORD_COUNT,
};

/* The bits of an Intel PT event's config, which mostly mirrors the IA32_RTIT_CTL register. */
enum pt_config_bit {
	CONFIG_PASS_THROUGH = 0,
	CONFIG_CYC = 1,
	CONFIG_POWER_EVENTS = 4,
	CONFIG_MTC = 9,
	CONFIG_PTWRITE = 12,
	CONFIG_BRANCHES = 13,
	CONFIG_CYC_THRESHOLD = 19,
	CONFIG_PSB_PERIOD = 24,
	CONFIG_EVENT_TRACE = 31,
	CONFIG_NO_TNT = 55,
};

/* 0 if the record is too short to have it. */
static uint64_t info_word(const struct recording *recording, size_t index)
{
	struct reader reader = reader_of(recording->trace_info);
	read_bytes(&reader, index * sizeof(uint64_t));
	return read_u64(&reader);
}

/* Leaves the timebase as it is, and the trace without time, if the values cannot be right. */
static struct hwt_error *set_timebase(struct recording *recording, uint64_t shift, uint64_t mult,
				      uint64_t zero)
{
	if (mult && mult <= UINT32_MAX && shift <= 32) {
		recording->timebase = (struct timebase){
			.zero = zero, .mult = (uint32_t)mult, .shift = (uint32_t)shift};
		return NULL;
	}
	if (!recording->timed)
		return NULL;
	recording->timed = false;
	return opening_warn(recording,
			    "its clock conversion (multiplier %" PRIu64 ", shift %" PRIu64
			    ") is impossible, so the trace's timestamps are not used",
			    mult, shift);
}

static void read_pt_config(struct recording *recording)
{
	uint64_t config = recording->trace_event->attr.config;
	uint64_t period_mask = info_word(recording, PT_INFO_MTC_PERIOD_MASK);
	recording->pt = (struct pt_config){
		.tsc = config & info_word(recording, PT_INFO_TSC_MASK),
		.mtc = config >> CONFIG_MTC & 1,
		.cyc = config >> CONFIG_CYC & 1,
		.return_compression = !(config & info_word(recording, PT_INFO_NORETCOMP_MASK)),
		/* The kernel turns branches on unless it is told to take the bit as it is. */
		.branches = !(config >> CONFIG_PASS_THROUGH & 1) || config >> CONFIG_BRANCHES & 1,
		.tnt = !(config >> CONFIG_NO_TNT & 1),
		.ptwrite = config >> CONFIG_PTWRITE & 1,
		.power_events = config >> CONFIG_POWER_EVENTS & 1,
		.event_trace = config >> CONFIG_EVENT_TRACE & 1,
		.mtc_period = period_mask
				      ? (config & period_mask) >> __builtin_ctzll(period_mask) & 0xf
				      : 0,
		.cyc_threshold = config >> CONFIG_CYC_THRESHOLD & 0xf,
		.psb_period = config >> CONFIG_PSB_PERIOD & 0xf,
		.tsc_ctc_numerator = (uint32_t)info_word(recording, PT_INFO_TSC_CTC_NUMERATOR),
		.tsc_ctc_denominator = (uint32_t)info_word(recording, PT_INFO_TSC_CTC_DENOMINATOR),
		.nominal_ratio = (uint32_t)info_word(recording, PT_INFO_NOMINAL_RATIO),
	};
	if (!recording->pt.tsc_ctc_numerator || !recording->pt.tsc_ctc_denominator)
		recording->pt.tsc_ctc_numerator = recording->pt.tsc_ctc_denominator = 0;
}

/* The filter's text, padded to whole words, comes between the fixed words and one more. */
static struct hwt_error *read_pt_filter(struct recording *recording)
{
	struct reader reader = reader_of(recording->trace_info);
	read_bytes(&reader, PT_INFO_WORD_COUNT * sizeof(uint64_t));

	uint64_t length = info_word(recording, PT_INFO_FILTER_LENGTH);
	if (length) {
		struct reader text = reader_of(read_bytes(&reader, (length | 7) + 1));
		const char *filter = read_string(&text);
		if (text.overrun)
			return opening_warn(recording,
					    "its address filter is damaged, and is ignored");
		recording->pt.filter = filter;
	}
	recording->pt.reports_interrupt_flag = read_u64(&reader);
	return NULL;
}

/* A perf.data has "GenuineIntel,6,85,4". The form with dashes has the last two in hexadecimal. */
static void read_cpu_model(const char *cpu_id, struct pt_config *pt)
{
	const char *next = cpu_id ? strpbrk(cpu_id, ",-") : NULL;
	if (!next)
		return;

	char separator = *next;
	uint32_t numbers[3] = {0};
	for (size_t i = 0; i < ARRAY_SIZE(numbers) && *next == separator; i++) {
		char *end;
		numbers[i] = (uint32_t)strtoul(next + 1, &end, i && separator == '-' ? 16 : 10);
		next = end;
	}
	pt->family = numbers[0];
	pt->model = numbers[1];
	pt->stepping = numbers[2];
}

/* Trace and sideband can be merged by time only if all of both carry it. */
static bool pt_is_timed(const struct recording *recording)
{
	uint64_t tsc_mask = info_word(recording, PT_INFO_TSC_MASK);
	vector_for_each(event, &recording->events) {
		bool traces = event->attr.type == recording->trace_event->attr.type;
		if (!(event->attr.sample_type & PERF_SAMPLE_TIME) ||
		    (traces && !(event->attr.config & tsc_mask)))
			return false;
	}
	return info_word(recording, PT_INFO_HAS_TIME_ZERO);
}

static struct hwt_error *read_pt_clock(struct recording *recording)
{
	recording->timed = pt_is_timed(recording);
	struct hwt_error *error = set_timebase(recording, info_word(recording, PT_INFO_TIME_SHIFT),
					       info_word(recording, PT_INFO_TIME_MULT),
					       info_word(recording, PT_INFO_TIME_ZERO));
	if (!recording->pt.nominal_ratio) {
		const uint64_t bus_hz = 100000000;
		uint64_t tsc_hz = timebase_ticks_in(&recording->timebase, 1000000000);
		recording->pt.nominal_ratio = (uint32_t)((tsc_hz + bus_hz / 2) / bus_hz);
	}
	return error;
}

static struct hwt_error *read_pt_setup(struct recording *recording)
{
	if (recording->trace_info.size <= PT_INFO_PER_CPU * sizeof(uint64_t))
		return error_new(HWT_ERROR_FORMAT,
				 "%s: its AUXTRACE_INFO record is too short for Intel PT",
				 recording->path);
	recording->trace_event =
		perf_events_of_pmu(recording, info_word(recording, PT_INFO_PMU_TYPE));
	if (!recording->trace_event)
		return error_new(HWT_ERROR_FORMAT,
				 "%s: its AUXTRACE_INFO record refers to an event that it lacks",
				 recording->path);

	uint64_t switches = info_word(recording, PT_INFO_SWITCHES);
	recording->switches =
		switches <= SWITCH_CPU_WIDE ? (enum switch_source)switches : SWITCH_NONE;
	recording->snapshots = info_word(recording, PT_INFO_SNAPSHOTS);
	recording->per_cpu = info_word(recording, PT_INFO_PER_CPU);
	read_pt_config(recording);
	read_cpu_model(recording->origin.cpu_id, &recording->pt);
	struct hwt_error *error = read_pt_filter(recording);
	return error ? error : read_pt_clock(recording);
}

static struct hwt_error *read_time_conversion(struct recording *recording)
{
	struct reader reader = reader_of(recording->perf_file->time_conversion);
	uint64_t shift = read_u64(&reader);
	uint64_t mult = read_u64(&reader);
	uint64_t zero = read_u64(&reader);
	uint64_t epoch = read_u64(&reader);
	uint64_t mask = read_u64(&reader);
	bool has_zero = read_u8(&reader);
	bool narrow = read_u8(&reader);

	/* The older form ends after `zero`, and was written only if it was of use. */
	recording->timed = reader.overrun ? mult != 0 : has_zero;
	struct hwt_error *error = set_timebase(recording, shift, mult, zero);
	if (recording->timed && narrow) {
		recording->timebase.epoch = epoch;
		recording->timebase.mask = mask;
	}
	return error;
}

static enum switch_source switches_in_sideband(const struct recording *recording)
{
	enum switch_source source = SWITCH_NONE;
	vector_for_each(event, &recording->events) {
		if (event->next_pid_offset)
			source = SWITCH_TRACEPOINT;
	}
	for (moment_t i = 0; i < recording->sideband.count; i++) {
		uint32_t type = recording_record_type(recording, i);
		if (type == PERF_RECORD_SWITCH_CPU_WIDE)
			return SWITCH_CPU_WIDE;
		if (type == PERF_RECORD_SWITCH)
			source = SWITCH_PER_TASK;
	}
	return source;
}

static struct hwt_error *read_other_setup(struct recording *recording)
{
	if (recording->kind == TRACE_CORESIGHT) {
		struct hwt_error *error = etm_setup_read(recording);
		if (error)
			return error;
	} else if (recording->trace_info.size && recording->kind != TRACE_S390_CPUMSF) {
		recording->trace_event = perf_events_of_pmu(recording, info_word(recording, 0));
	}
	vector_for_each(queue, &recording->queues)
		recording->per_cpu |= queue->cpu >= 0;
	recording->switches = switches_in_sideband(recording);
	return read_time_conversion(recording);
}

struct hwt_error *trace_setup_read(struct recording *recording)
{
	vector_for_each(event, &recording->events) {
		if (event->attr.sample_type & PERF_SAMPLE_AUX && event->attr.aux_sample_size)
			recording->aux_samples = true;
	}
	return recording->kind == TRACE_INTEL_PT ? read_pt_setup(recording)
						 : read_other_setup(recording);
}
