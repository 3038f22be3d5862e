/* Intel PT's defaults, its limits, and the description of its trace. */
#include <inttypes.h>
#include <stdio.h>

#include "record/hardware/planner.h"
#include "record/recording_ops.h"

enum {
	AUXTRACE_TYPE_INTEL_PT = 1,
	/* In the description, counted from the word with the type. */
	INFO_TIME_SHIFT = 2,
	INFO_TIME_MULT,
	INFO_TIME_ZERO,
	INFO_HAS_TIME_ZERO,

	/* For both MTC and PSB. */
	PREFERRED_PERIOD = 3,
	SHORTEST_PSB_PERIOD = 2048,
	/* The first CPUs, which can write to one region only, sync far more often. */
	EARLY_PSB_PERIOD = 256,
};

/* What the kernel refuses, with a bare EINVAL, on a CPU that lacks a capability. */
static const struct pt_term {
	const char *name, *capability;
	/* A capability with a bit for each value that is allowed, or NULL. */
	const char *values;
} pt_terms[] = {
	{"cyc", "psb_cyc", NULL},
	{"cyc_thresh", "psb_cyc", "cycle_thresholds"},
	{"psb_period", "psb_cyc", "psb_periods"},
	{"mtc", "mtc", NULL},
	{"mtc_period", "mtc", "mtc_periods"},
	{"ptw", "ptwrite", NULL},
	{"pwr_evt", "power_event_trace", NULL},
	{"event", "event_trace", NULL},
	{"notnt", "tnt_disable", NULL},
};

/* The nearest allowed one at or below the preferred period, or else the lowest. */
static unsigned default_period(uint64_t allowed)
{
	uint64_t below = allowed & ((2 << PREFERRED_PERIOD) - 1);
	return below ? 63 - __builtin_clzll(below) : __builtin_ctzll(allowed);
}

static void set_defaults(struct pmu *pmu)
{
	uint64_t mtc_periods =
		pmu_capability(pmu, "mtc", 1) ? pmu_capability(pmu, "mtc_periods", 0) : 0;
	uint64_t psb_periods =
		pmu_capability(pmu, "psb_cyc", 1) ? pmu_capability(pmu, "psb_periods", 0) : 0;

	pmu_set(pmu, "tsc", 1);
	if (mtc_periods) {
		pmu_set(pmu, "mtc", 1);
		pmu_set(pmu, "mtc_period", default_period(mtc_periods));
	}
	/* Without MTC, only sync points tell the time, so they stay as frequent as can be. */
	if (mtc_periods && psb_periods)
		pmu_set(pmu, "psb_period", default_period(psb_periods));
	if (pmu_field(pmu, "pt").mask && pmu_field(pmu, "branch").mask) {
		pmu_set(pmu, "pt", 1);
		pmu_set(pmu, "branch", 1);
	}
}

static struct hwt_error *not_allowed(const char *term, uint64_t value, uint64_t allowed)
{
	char list[64 * sizeof("63,")] = "";
	for (size_t used = 0; allowed; allowed &= allowed - 1)
		used += snprintf(list + used, sizeof(list) - used, "%s%d", used ? "," : "",
				 __builtin_ctzll(allowed));
	return error_new(HWT_ERROR_USAGE,
			 "%s=%" PRIu64 " is invalid on this CPU (valid values: %s)", term, value,
			 list);
}

static struct hwt_error *check_term(const struct pmu *pmu, const struct pt_term *term)
{
	uint64_t value = pmu_get(pmu, term->name);
	if (!value)
		return NULL;
	if (!pmu_capability(pmu, term->capability, 1))
		return error_new(HWT_ERROR_USAGE, "this CPU does not support %s (caps/%s is 0)",
				 term->name, term->capability);
	if (!term->values)
		return NULL;

	uint64_t allowed = pmu_capability(pmu, term->values, 0) | 1;
	return value < 64 && allowed >> value & 1 ? NULL : not_allowed(term->name, value, allowed);
}

static struct hwt_error *settle_config(struct planner *planner)
{
	struct pmu *pmu = &planner->pmu;
	if (planner->spec.sink)
		return error_new(HWT_ERROR_USAGE, "@%s: only cs_etm has sinks", planner->spec.sink);

	set_defaults(pmu);
	struct hwt_error *error = pmu_choose_terms(pmu, &planner->spec);
	for (size_t i = 0; i < ARRAY_SIZE(pt_terms) && !error; i++)
		error = check_term(pmu, &pt_terms[i]);

	if (pmu_field(pmu, "pt").mask && !pmu_get(pmu, "pt")) {
		planner_warn(planner, "pt=1 is set, as the kernel takes no branch term without it");
		pmu_set(pmu, "pt", 1);
	}
	if (pmu_get(pmu, "fup_on_ptw") && !pmu_get(pmu, "ptw"))
		planner_warn(planner, "the kernel refuses fup_on_ptw without ptw");
	return error;
}

/* A CPU's trace is shared out among threads by the times of the switches. */
static void choose_switches(struct planner *planner)
{
	struct record_plan *plan = planner->plan;
	if (plan->per_thread)
		return;

	if (pmu_get(&planner->pmu, "tsc"))
		plan->switches = plan->cpu_wide || machine_allows(&planner->rights, PARANOID_CPUS)
					 ? SWITCH_CPU_WIDE
					 : SWITCH_PER_TASK;
	else if (planner->spec.user)
		planner_warn(planner, "with tsc=0, a CPU's trace cannot be divided among threads: "
				      "use --per-thread");
}

/* Whole words, with at least one NUL. */
static void describe_filter(struct planner *planner, const char *filter)
{
	uint64_t length = filter ? strlen(filter) : 0;
	planner_describe(planner, &length, 1);
	for (size_t at = 0; length && at <= length; at += sizeof(uint64_t)) {
		uint64_t word = 0;
		memcpy(&word, filter + at, MIN(length - at, sizeof(word)));
		planner_describe(planner, &word, 1);
	}
}

/* The kernel has this from CPUID leaf 0x15. Zeros if it is unknown. */
static void read_tsc_ctc_ratio(const struct pmu *pmu, uint64_t *numerator, uint64_t *denominator)
{
	char line[SYSFS_LINE_SIZE], *end;
	*numerator = *denominator = 0;
	if (!pmu_read_line(pmu, "tsc_art_ratio", line))
		return;
	*numerator = strtoull(line, &end, 10);
	if (*end == ':')
		*denominator = strtoull(end + 1, NULL, 10);
}

static void describe(struct planner *planner)
{
	const struct pmu *pmu = &planner->pmu;
	uint64_t numerator, denominator, nominal_ratio = 0;
	uint64_t has_event_trace = pmu_capability(pmu, "event_trace", 0);

	read_tsc_ctc_ratio(pmu, &numerator, &denominator);
	pmu_read_number(pmu, "max_nonturbo_ratio", 10, &nominal_ratio);
	const uint64_t words[] = {
		AUXTRACE_TYPE_INTEL_PT,
		pmu->type,
		[INFO_HAS_TIME_ZERO + 1] = pmu_field(pmu, "tsc").mask,
		pmu_field(pmu, "noretcomp").mask,
		planner->plan->switches,
		planner->request->snapshots,
		!planner->plan->per_thread,
		pmu_field(pmu, "mtc").mask,
		pmu_field(pmu, "mtc_period").mask,
		numerator,
		denominator,
		pmu_field(pmu, "cyc").mask,
		nominal_ratio,
	};
	planner_describe(planner, words, ARRAY_SIZE(words));
	describe_filter(planner, planner->plan->filter);
	planner_describe(planner, &has_event_trace, 1);
}

struct hwt_error *plan_intel_pt(struct planner *planner)
{
	const struct pmu *pmu = &planner->pmu;
	struct hwt_error *error = settle_config(planner);
	if (error)
		return error;

	planner->plan->psb_period = pmu_capability(pmu, "topa_multiple_entries", 0)
					    ? (uint64_t)SHORTEST_PSB_PERIOD
						      << pmu_get(pmu, "psb_period")
					    : EARLY_PSB_PERIOD;
	choose_switches(planner);
	describe(planner);
	return NULL;
}

void plan_intel_pt_time(const struct timebase *time, uint64_t *words)
{
	words[INFO_TIME_SHIFT] = time->shift;
	words[INFO_TIME_MULT] = time->mult;
	words[INFO_TIME_ZERO] = time->zero;
	words[INFO_HAS_TIME_ZERO] = time->mult != 0;
}

const struct recording_ops pt_recording_ops = {.pmu = "intel_pt", .plan = plan_intel_pt};
