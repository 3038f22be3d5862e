/* CoreSight's sink, its defaults, and a description of each chosen CPU's trace unit. */
#include <limits.h>
#include <stdio.h>

#include "record/hardware/planner.h"
#include "record/recording_ops.h"

enum {
	AUXTRACE_TYPE_CORESIGHT = 3,
	/* perf 6.1 refuses version 2, and later ones use HW_ID records whatever the version. */
	INFO_VERSION = 1,
	/* TRCDEVARCH's low half: the architecture's version, and its part number. */
	DEVARCH_ETE = 0x5a13,
	/* The ids that kernels gave out before they reported them in HW_ID records. */
	FIRST_TRACE_ID = 0x10,
	TRACE_ID_COUNT = 48,
};

/* The registers are read in the order of the description, so these are their indices. */
enum {
	ETMCCER = 0,
	TRCIDR0 = 0,
	TRCIDR2 = 2,
	MAX_REGISTERS = 7,
};

static const struct unit_kind {
	const char *name;
	uint64_t magic;
	bool has_ts_source;
	const char *registers[MAX_REGISTERS];
} etm3 = {"ETMv3", 0x3030303030303030, false, {"mgmt/etmccer", "mgmt/etmidr"}},
  etm4 = {"ETMv4",
	  0x4040404040404040,
	  true,
	  {"trcidr/trcidr0", "trcidr/trcidr1", "trcidr/trcidr2", "trcidr/trcidr8",
	   "mgmt/trcauthstatus"}},
  ete = {"ETE",
	 0x5050505050505050,
	 true,
	 {"trcidr/trcidr0", "trcidr/trcidr1", "trcidr/trcidr2", "trcidr/trcidr8",
	  "mgmt/trcauthstatus", "mgmt/trcdevarch"}};

struct unit {
	int cpu;
	const struct unit_kind *kind;
	uint64_t registers[MAX_REGISTERS];
	size_t register_count;
};

typedef VECTOR(struct unit) unit_list;

enum feature_id {
	BRANCH_BROADCAST,
	CYCLE_COUNTS,
	CONTEXT_EL1,
	CONTEXT_EL2,
	TIMESTAMPS,
	RETURN_STACK,
	FEATURE_COUNT,
};

static const struct feature {
	const char *term;
	/* Its bit in ETMv3's ETMCR, and in the config of a kernel that lacks the term. */
	unsigned bit;
	/* Its bits in TRCCONFIGR. */
	uint32_t etm4_bits;
	/* Threads cannot be told apart without it, so it is not left out if it was asked for. */
	bool vital;
} features[FEATURE_COUNT] = {
	[BRANCH_BROADCAST] = {"branch_broadcast", 8, 1 << 3, false},
	[CYCLE_COUNTS] = {"cycacc", 12, 1 << 4, false},
	[CONTEXT_EL1] = {"contextid1", 14, 1 << 6, true},
	[CONTEXT_EL2] = {"contextid2", 15, 1 << 7 | 1 << 15, true},
	[TIMESTAMPS] = {"timestamp", 28, 1 << 11, true},
	[RETURN_STACK] = {"retstack", 29, 1 << 12, false},
};

static bool read_register(const struct pmu *pmu, int cpu, const char *name, int base,
			  uint64_t *value)
{
	char file[64];
	snprintf(file, sizeof(file), "cpu%d/%s", cpu, name);
	return pmu_read_number(pmu, file, base, value);
}

static const struct unit_kind *kind_of(const struct pmu *pmu, int cpu)
{
	uint64_t value;
	if (read_register(pmu, cpu, "mgmt/trcdevarch", 16, &value) &&
	    (value & 0xffff) == DEVARCH_ETE)
		return &ete;
	if (read_register(pmu, cpu, etm4.registers[0], 16, &value))
		return &etm4;
	return read_register(pmu, cpu, etm3.registers[0], 16, &value) ? &etm3 : NULL;
}

static struct hwt_error *read_unit(const struct pmu *pmu, int cpu, struct unit *unit)
{
	*unit = (struct unit){.cpu = cpu, .kind = kind_of(pmu, cpu)};
	if (!unit->kind)
		return error_new(ERROR_NO_HARDWARE,
				 "CPU %d has no trace unit: load the CoreSight drivers, or leave "
				 "it out with -C",
				 cpu);

	for (const char *const *name = unit->kind->registers; *name; name++)
		if (!read_register(pmu, cpu, *name, 16, &unit->registers[unit->register_count++]))
			return error_new(ERROR_NO_HARDWARE,
					 "cannot read %s of CPU %d's %s in sysfs", *name, cpu,
					 unit->kind->name);
	if (unit->kind->has_ts_source) {
		uint64_t source = UINT64_MAX;
		read_register(pmu, cpu, "ts_source", 10, &source);
		unit->registers[unit->register_count++] = source;
	}
	return NULL;
}

static struct hwt_error *read_units(const struct planner *planner, unit_list *units)
{
	vector_for_each(cpu, &planner->plan->cpus) {
		struct unit unit;
		struct hwt_error *error = read_unit(&planner->pmu, *cpu, &unit);
		if (error)
			return error;
		if (!vector_push(units, unit))
			return error_no_memory();
	}
	return NULL;
}

/* What the driver for ETMv3 and PTM passes on. */
static bool etm3_supports(const struct unit *unit, enum feature_id feature)
{
	uint64_t ccer = unit->registers[ETMCCER];
	return feature == CYCLE_COUNTS || (feature == TIMESTAMPS && ccer >> 22 & 1) ||
	       (feature == RETURN_STACK && ccer >> 23 & 1);
}

static bool supports(const struct unit *unit, enum feature_id feature)
{
	uint64_t idr0 = unit->registers[TRCIDR0], idr2 = unit->registers[TRCIDR2];
	if (unit->kind == &etm3)
		return etm3_supports(unit, feature);

	switch (feature) {
	case BRANCH_BROADCAST:
		return idr0 >> 5 & 1;
	case CYCLE_COUNTS:
		return idr0 >> 7 & 1;
	case RETURN_STACK:
		return idr0 >> 9 & 1;
	case TIMESTAMPS:
		return idr0 >> 24 & 0x1f;
	case CONTEXT_EL1:
		/* CIDSIZE, in bytes. */
		return (idr2 >> 5 & 0x1f) == 4;
	default:
		/* VMIDOPT lets the VMID field carry CONTEXTIDR_EL2, if VMIDSIZE has room for it. */
		return idr2 >> 29 & 3 && (idr2 >> 10 & 0x1f) >= 4;
	}
}

/* Its bits in `config`. */
static uint64_t feature_mask(const struct pmu *pmu, enum feature_id feature)
{
	uint64_t mask = pmu_field(pmu, features[feature].term).mask;
	return mask ? mask : UINT64_C(1) << features[feature].bit;
}

/* `contextid` stands for the register that this kernel keeps the thread's id in. */
static enum feature_id context_feature(const struct pmu *pmu)
{
	return pmu_field(pmu, "contextid").mask == feature_mask(pmu, CONTEXT_EL2) ? CONTEXT_EL2
										  : CONTEXT_EL1;
}

static void turn_on_by_default(struct planner *planner, const unit_list *units, const char *term,
			       enum feature_id feature)
{
	if (pmu_is_chosen(&planner->pmu, term))
		return;
	vector_for_each(unit, units) {
		if (supports(unit, feature)) {
			pmu_set(&planner->pmu, term, 1);
			return;
		}
	}
	planner_warn(planner, "no trace unit supports %s, so the trace goes without", term);
}

static struct hwt_error *check_feature(struct planner *planner, const unit_list *units,
				       enum feature_id feature)
{
	const struct pmu *pmu = &planner->pmu;
	const char *term = feature == context_feature(pmu) ? "contextid" : features[feature].term;
	uint64_t asked = pmu->config[0] & feature_mask(pmu, feature);

	vector_for_each(unit, units) {
		if (!asked || supports(unit, feature))
			continue;
		if (features[feature].vital && asked & pmu->chosen[0])
			return error_new(HWT_ERROR_USAGE, "CPU %d's %s does not support %s",
					 unit->cpu, unit->kind->name, term);
		planner_warn(planner, "CPU %d's %s does not support %s, so its trace goes without",
			     unit->cpu, unit->kind->name, term);
		break;
	}
	return NULL;
}

static struct hwt_error *unknown_sink(const struct pmu *pmu, const char *sink)
{
	struct text names = {0};
	pmu_list(pmu, "sinks", &names);
	struct hwt_error *error =
		names.failed ? error_no_memory()
			     : error_new(HWT_ERROR_USAGE,
					 "there is no sink '%s' (sinks: %s); without @, the kernel "
					 "picks one",
					 sink, names.data);
	text_free(&names);
	return error;
}

/* The sink's number is the low half of config2. */
static struct hwt_error *choose_sink(struct pmu *pmu, const char *sink)
{
	char file[PATH_MAX];
	uint64_t number;

	if (!sink)
		return NULL;
	if ((uint32_t)pmu->config[2])
		return error_new(HWT_ERROR_USAGE, "@%s and sinkid both name the sink", sink);
	snprintf(file, sizeof(file), "sinks/%s", sink);
	if (!pmu_read_number(pmu, file, 16, &number))
		return unknown_sink(pmu, sink);
	pmu->config[2] |= (uint32_t)number;
	return NULL;
}

static struct hwt_error *settle_config(struct planner *planner, const unit_list *units)
{
	bool per_cpu = !planner->plan->per_thread;
	if (per_cpu || planner->request->timestamp)
		turn_on_by_default(planner, units, "timestamp", TIMESTAMPS);
	if (per_cpu)
		turn_on_by_default(planner, units, "contextid", context_feature(&planner->pmu));

	struct hwt_error *error = NULL;
	for (enum feature_id feature = 0; feature < FEATURE_COUNT && !error; feature++)
		error = check_feature(planner, units, feature);
	return error;
}

/* ETMCR or TRCCONFIGR as the driver will set it, which is what a decoder goes by. */
static uint64_t config_register(const struct pmu *pmu, const struct unit *unit)
{
	uint64_t value = 0;
	for (enum feature_id id = 0; id < FEATURE_COUNT; id++)
		if (pmu->config[0] & feature_mask(pmu, id) && supports(unit, id))
			value |= unit->kind == &etm3 ? UINT32_C(1) << features[id].bit
						     : features[id].etm4_bits;
	return value;
}

static void describe(struct planner *planner, const unit_list *units)
{
	const uint64_t header[] = {AUXTRACE_TYPE_CORESIGHT, INFO_VERSION,
				   (uint64_t)planner->pmu.type << 32 | units->count,
				   planner->request->snapshots};
	planner_describe(planner, header, ARRAY_SIZE(header));

	vector_for_each(unit, units) {
		const uint64_t settings[] = {config_register(&planner->pmu, unit),
					     FIRST_TRACE_ID + 2 * (unit->cpu % TRACE_ID_COUNT)};
		const uint64_t block[] = {unit->kind->magic, unit->cpu,
					  ARRAY_SIZE(settings) + unit->register_count};
		planner_describe(planner, block, ARRAY_SIZE(block));
		planner_describe(planner, settings, ARRAY_SIZE(settings));
		planner_describe(planner, unit->registers, unit->register_count);
	}
}

struct hwt_error *plan_coresight(struct planner *planner)
{
	unit_list units = {0};
	struct hwt_error *error = pmu_choose_terms(&planner->pmu, &planner->spec);
	if (!error)
		error = choose_sink(&planner->pmu, planner->spec.sink);
	if (!error)
		error = read_units(planner, &units);
	if (!error)
		error = settle_config(planner, &units);
	if (!error)
		describe(planner, &units);
	planner->plan->switches = planner->plan->cpu_wide ? SWITCH_CPU_WIDE : SWITCH_PER_TASK;
	vector_free(&units);
	return error;
}

const struct recording_ops etm_recording_ops = {.pmu = "cs_etm", .plan = plan_coresight};
