#include "protocol/pt/metadata.h"

#include "input/opening.h"
#include "input/perf/events.h"
#include "input/perf/trace_setup.h"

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

static void read_pt_config(struct recording *recording)
{
	uint64_t config = recording->trace_event->attr.config;
	uint64_t period_mask = trace_info_word(recording, PT_INFO_MTC_PERIOD_MASK);
	recording->pt = (struct pt_config){
		.tsc = config & trace_info_word(recording, PT_INFO_TSC_MASK),
		.mtc = config >> CONFIG_MTC & 1,
		.cyc = config >> CONFIG_CYC & 1,
		.return_compression =
			!(config & trace_info_word(recording, PT_INFO_NORETCOMP_MASK)),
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
		.tsc_ctc_numerator =
			(uint32_t)trace_info_word(recording, PT_INFO_TSC_CTC_NUMERATOR),
		.tsc_ctc_denominator =
			(uint32_t)trace_info_word(recording, PT_INFO_TSC_CTC_DENOMINATOR),
		.nominal_ratio = (uint32_t)trace_info_word(recording, PT_INFO_NOMINAL_RATIO),
	};
	if (!recording->pt.tsc_ctc_numerator || !recording->pt.tsc_ctc_denominator)
		recording->pt.tsc_ctc_numerator = recording->pt.tsc_ctc_denominator = 0;
}

/* The filter's text, padded to whole words, comes between the fixed words and one more. */
static struct hwt_error *read_pt_filter(struct recording *recording)
{
	struct reader reader = reader_of(recording->trace_info);
	read_bytes(&reader, PT_INFO_WORD_COUNT * sizeof(uint64_t));

	uint64_t length = trace_info_word(recording, PT_INFO_FILTER_LENGTH);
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
	uint64_t tsc_mask = trace_info_word(recording, PT_INFO_TSC_MASK);
	vector_for_each(event, &recording->events) {
		bool traces = event->attr.type == recording->trace_event->attr.type;
		if (!(event->attr.sample_type & PERF_SAMPLE_TIME) ||
		    (traces && !(event->attr.config & tsc_mask)))
			return false;
	}
	return trace_info_word(recording, PT_INFO_HAS_TIME_ZERO);
}

static struct hwt_error *read_pt_clock(struct recording *recording)
{
	recording->timed = pt_is_timed(recording);
	struct hwt_error *error =
		trace_setup_timebase(recording, trace_info_word(recording, PT_INFO_TIME_SHIFT),
				     trace_info_word(recording, PT_INFO_TIME_MULT),
				     trace_info_word(recording, PT_INFO_TIME_ZERO));
	if (!recording->pt.nominal_ratio) {
		const uint64_t bus_hz = 100000000;
		uint64_t tsc_hz = timebase_ticks_in(&recording->timebase, 1000000000);
		recording->pt.nominal_ratio = (uint32_t)((tsc_hz + bus_hz / 2) / bus_hz);
	}
	return error;
}

struct hwt_error *pt_setup_read(struct recording *recording)
{
	if (recording->trace_info.size <= PT_INFO_PER_CPU * sizeof(uint64_t))
		return error_new(HWT_ERROR_FORMAT,
				 "%s: its AUXTRACE_INFO record is too short for Intel PT",
				 recording->path);
	recording->trace_event =
		perf_events_of_pmu(recording, trace_info_word(recording, PT_INFO_PMU_TYPE));
	if (!recording->trace_event)
		return error_new(HWT_ERROR_FORMAT,
				 "%s: its AUXTRACE_INFO record refers to an event that it lacks",
				 recording->path);

	uint64_t switches = trace_info_word(recording, PT_INFO_SWITCHES);
	recording->switches =
		switches <= SWITCH_CPU_WIDE ? (enum switch_source)switches : SWITCH_NONE;
	recording->snapshots = trace_info_word(recording, PT_INFO_SNAPSHOTS);
	recording->per_cpu = trace_info_word(recording, PT_INFO_PER_CPU);
	read_pt_config(recording);
	read_cpu_model(recording->origin.cpu_id, &recording->pt);
	struct hwt_error *error = read_pt_filter(recording);
	return error ? error : read_pt_clock(recording);
}
