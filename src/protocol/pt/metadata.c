#include "protocol/pt/metadata.h"

#include "input/opening.h"
#include "input/perf/trace_setup.h"

enum {
	FIXED_WORDS = offsetof(struct pt_info, filter) / sizeof(uint64_t)
};

void pt_info_write(const struct pt_info *info, struct text *body)
{
	uint64_t words[FIXED_WORDS], length = info->filter ? strlen(info->filter) : 0;

	memcpy(words, info, sizeof(words));
	trace_info_append(body, words, FIXED_WORDS);
	trace_info_append(body, &length, 1);
	if (length) {
		text_puts(body, info->filter);
		text_append(body, (const char[8]){0}, 8 - length % 8);
	}
	trace_info_append(body, &info->has_event_trace, 1);
}

/* Words that the record lacks read as 0. False if the filter is damaged. */
static bool read_info(struct bytes body, struct pt_info *info)
{
	struct reader reader = reader_of(body);
	uint64_t words[FIXED_WORDS];

	for (size_t i = 0; i < FIXED_WORDS; i++)
		words[i] = read_u64(&reader);
	*info = (struct pt_info){0};
	memcpy(info, words, sizeof(words));

	uint64_t length = read_u64(&reader);
	if (length) {
		struct reader text = reader_of(read_bytes(&reader, (length | 7) + 1));
		const char *filter = read_string(&text);
		if (text.overrun)
			return false;
		info->filter = filter;
	}
	info->has_event_trace = read_u64(&reader);
	return true;
}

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

static struct pt_config read_pt_config(uint64_t config, const struct pt_info *info)
{
	uint64_t period_mask = info->mtc_period_mask;
	struct pt_config pt = {
		.tsc = config & info->tsc_mask,
		.mtc = config >> CONFIG_MTC & 1,
		.cyc = config >> CONFIG_CYC & 1,
		.return_compression = !(config & info->noretcomp_mask),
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
		.tsc_ctc_numerator = (uint32_t)info->tsc_ctc_numerator,
		.tsc_ctc_denominator = (uint32_t)info->tsc_ctc_denominator,
		.nominal_ratio = (uint32_t)info->nominal_ratio,
		.filter = info->filter,
		.reports_interrupt_flag = info->has_event_trace,
	};
	if (!pt.tsc_ctc_numerator || !pt.tsc_ctc_denominator)
		pt.tsc_ctc_numerator = pt.tsc_ctc_denominator = 0;
	return pt;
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
static bool pt_is_timed(const struct recording *recording, const struct pt_info *info)
{
	vector_for_each(event, &recording->events) {
		bool traces = event->attr.type == recording->trace_event->attr.type;
		if (!(event->attr.sample_type & PERF_SAMPLE_TIME) ||
		    (traces && !(event->attr.config & info->tsc_mask)))
			return false;
	}
	return info->has_time_zero;
}

static struct hwt_error *read_pt_clock(struct recording *recording, const struct pt_info *info,
				       struct pt_config *pt)
{
	recording->timed = pt_is_timed(recording, info);
	struct hwt_error *error =
		trace_setup_timebase(recording, info->time_shift, info->time_mult, info->time_zero);
	if (!pt->nominal_ratio) {
		const uint64_t bus_hz = 100000000;
		uint64_t tsc_hz = timebase_ticks_in(&recording->timebase, 1000000000);
		pt->nominal_ratio = (uint32_t)((tsc_hz + bus_hz / 2) / bus_hz);
	}
	return error;
}

struct hwt_error *pt_setup_read(struct recording *recording)
{
	struct pt_info info;
	bool has_sound_filter = read_info(recording->trace_info, &info);

	if (recording->trace_info.size <= offsetof(struct pt_info, per_cpu))
		return error_new(HWT_ERROR_FORMAT,
				 "%s: its AUXTRACE_INFO record is too short for Intel PT",
				 recording->path);
	recording->trace_event = perf_events_of_pmu(recording, info.pmu_type);
	if (!recording->trace_event)
		return error_new(HWT_ERROR_FORMAT,
				 "%s: its AUXTRACE_INFO record refers to an event that it lacks",
				 recording->path);

	recording->switches =
		info.switches <= SWITCH_CPU_WIDE ? (enum switch_source)info.switches : SWITCH_NONE;
	recording->snapshots = info.snapshots;
	recording->per_cpu = info.per_cpu;

	struct pt_config pt = read_pt_config(recording->trace_event->attr.config, &info);
	read_cpu_model(recording->origin.cpu_id, &pt);
	struct hwt_error *error =
		has_sound_filter
			? NULL
			: opening_warn(recording, "its address filter is damaged, and is ignored");
	if (error || (error = read_pt_clock(recording, &info, &pt)))
		return error;
	trace_setup_infer_header(recording, "x86_64", "intel_pt//");
	return pt_attach_config(recording, &pt) ? NULL : error_no_memory();
}
