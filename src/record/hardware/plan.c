#include "record/hardware/plan.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "record/doctor.h"
#include "record/filter.h"
#include "record/hardware/planner.h"
#include "record/hardware/procfs.h"

/* The rings of a plan: how many there are, how large, and what follows from their size. */

enum {
	KIB = 1024,
	/* A sync point comes at the first packet boundary after its period. */
	PSB_SLACK = 256,
};

/* It is the recorder that complains of a process that is not there. */
static size_t count_threads(const struct record_request *request)
{
	task_list tasks = {0};
	if (request->pids || request->tids)
		error_free(procfs_find_tasks(request->pids, request->tids, &tasks));
	size_t count = MAX(tasks.count, 1U);
	vector_free(&tasks);
	return count;
}

static struct ring_demand demand_of(const struct record_plan *plan)
{
	const struct record_request *request = plan->request;
	struct ring_demand demand = {
		.data_rings = plan->online_cpus.count,
		.aux_rings = plan->cpus.count,
		.asked = {request->data_size,
			  request->aux_size ? request->aux_size : request->snapshot_size},
	};
	if (plan->per_thread) {
		bool also_on_cpus = plan->events[plan->event_count - 1].system_wide;
		demand.aux_rings = count_threads(request);
		demand.data_rings = demand.aux_rings + (also_on_cpus ? plan->online_cpus.count : 0);
	}
	return demand;
}

static void size_rings(struct record_plan *plan, uint64_t allowance)
{
	const struct record_request *request = plan->request;
	struct ring_sizes sizes = ring_sizes_within(&plan->demand, allowance);

	plan->data_size = sizes.data;
	plan->aux_size = sizes.aux;
	if (request->snapshots)
		plan->snapshot_size = request->snapshot_size ? request->snapshot_size : sizes.aux;
	else if (plan->unit == TRACE_UNIT_INTEL_PT)
		plan->events[PLAN_TRACE_EVENT].attr.aux_watermark =
			(uint32_t)MIN(sizes.aux / 4, UINT32_MAX);
}

uint64_t record_plan_locked_size(const struct record_plan *plan)
{
	return ring_cost(&plan->demand, (struct ring_sizes){plan->data_size, plan->aux_size});
}

bool record_plan_shrink_rings(struct record_plan *plan)
{
	uint64_t before = record_plan_locked_size(plan);
	size_rings(plan, before - 1);
	bool has_shrunk = record_plan_locked_size(plan) < before;
	plan->has_shrunk |= has_shrunk;
	return has_shrunk;
}

struct hwt_error *record_plan_refuse_rings(const struct record_plan *plan, const char *cause,
					   const char *cure)
{
	bool was_asked = plan->demand.asked.data || plan->demand.asked.aux;
	return error_new(was_asked ? HWT_ERROR_OS : ERROR_NO_HARDWARE,
			 "%s %s, %" PRIu64 " KiB in all (cure: %s%s)", cause,
			 was_asked ? "the rings that were asked for" : "even the smallest rings",
			 record_plan_locked_size(plan) / KIB,
			 was_asked ? "ask for less with -m or -S, or " : "", cure);
}

bool record_plan_may_miss_sync(const struct record_plan *plan)
{
	return plan->snapshot_size && plan->psb_period &&
	       plan->snapshot_size <= plan->psb_period + PSB_SLACK;
}

struct hwt_error *plan_rings(struct planner *planner)
{
	struct record_plan *plan = planner->plan;

	plan->demand = demand_of(plan);
	plan->allowance = ring_allowance(&planner->rights, plan->online_cpus.count);
	size_rings(plan, plan->allowance);
	if (plan->snapshot_size > plan->aux_size)
		return error_new(HWT_ERROR_USAGE,
				 "a snapshot of %" PRIu64
				 " bytes is larger than the AUX ring of %" PRIu64 " (see -m)",
				 plan->snapshot_size, plan->aux_size);
	if (plan->unit == TRACE_UNIT_INTEL_PT && !plan->snapshot_size &&
	    plan->aux_size < ring_least_aux_size())
		return error_new(HWT_ERROR_USAGE,
				 "-m: Intel PT needs an AUX ring of at least %" PRIu64 " KiB",
				 ring_least_aux_size() / KIB);
	return NULL;
}

static const char *keep_string(struct planner *planner, const char *string)
{
	const char *copy = arena_string(&planner->plan->strings, string, strlen(string));
	planner->out_of_memory |= !copy;
	return copy;
}

void planner_warn(struct planner *planner, const char *format, ...)
{
	char line[256];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(line, sizeof(line), format, arguments);
	va_end(arguments);

	const char *warning = keep_string(planner, line);
	planner->out_of_memory |= !warning || !vector_push(&planner->plan->warnings, warning);
}

static bool append_words(word_list *list, const uint64_t *words, size_t count)
{
	if (!vector_reserve(list, count))
		return false;
	memcpy(list->items + list->count, words, count * sizeof(*words));
	list->count += count;
	return true;
}

void planner_describe(struct planner *planner, const uint64_t *words, size_t count)
{
	planner->out_of_memory |= !append_words(&planner->plan->trace_info, words, count);
}

/* Without -e, the kernel is traced only if its code is kept too. */
static struct hwt_error *choose_event(struct planner *planner)
{
	const struct record_request *request = planner->request;
	struct record_plan *plan = planner->plan;
	const char *event = request->event;
	char usual[32];

	if (!event) {
		struct hwt_error *obstacle = doctor_check_hardware();
		if (obstacle)
			return obstacle;
		const char *pmu = pmu_find("intel_pt", &planner->pmu) ? "intel_pt" : "cs_etm";
		snprintf(usual, sizeof(usual), "%s//%s", pmu, request->kcore ? "" : "u");
		event = usual;
	}
	struct hwt_error *error = event_spec_parse(event, &planner->spec);
	if (error)
		return error;

	plan->pmu = planner->spec.pmu;
	plan->unit = strcmp(plan->pmu, "cs_etm") ? TRACE_UNIT_INTEL_PT : TRACE_UNIT_CORESIGHT;
	plan->events[PLAN_TRACE_EVENT].name =
		keep_string(planner, planner->spec.name ? planner->spec.name : event);
	if (!pmu_find(plan->pmu, &planner->pmu))
		return error_new(ERROR_NO_HARDWARE,
				 "this machine has no %s: `hwtrace doctor` says why, and --emulate "
				 "records without it",
				 plan->pmu);
	return request->event ? doctor_check_hardware() : NULL;
}

static void choose_levels(struct planner *planner)
{
	if (planner->spec.has_levels || machine_allows(&planner->rights, PARANOID_KERNEL))
		return;
	planner->spec.kernel = planner->spec.hypervisor = false;
	planner_warn(planner, "perf_event_paranoid forbids tracing the kernel, so only user space "
			      "is traced");
}

static struct hwt_error *choose_target(struct planner *planner)
{
	const struct record_request *request = planner->request;
	struct record_plan *plan = planner->plan;
	bool tasks = request->pids || request->tids;

	plan->per_thread = request->per_thread;
	plan->cpu_wide = request->all_cpus || request->cpus || (!tasks && !request->command);
	if (request->pids && request->tids)
		return error_new(HWT_ERROR_USAGE, "-p and -t exclude each other");
	if (tasks && plan->cpu_wide)
		return error_new(HWT_ERROR_USAGE, "-p and -t follow tasks over all CPUs, so they "
						  "exclude -a and -C");
	if (plan->per_thread && plan->cpu_wide)
		return error_new(HWT_ERROR_USAGE,
				 "--per-thread needs a command, -p or -t, and excludes -a and -C");

	struct hwt_error *error = cpu_list_online(&plan->online_cpus);
	return error ? error : cpu_list_choose(request->cpus, &plan->online_cpus, &plan->cpus);
}

/* The kernel refuses these without a word on why. It has the last say, as that may change. */
static const char *filter_objection(const struct planner *planner,
				    const struct address_filter *filter)
{
	if (filter->file && planner->plan->cpu_wide)
		return "filters on files only for a command, -p or -t";
	if (!filter->file && !planner->spec.kernel)
		return "filters on its own addresses only if it is traced";
	if (planner->plan->unit == TRACE_UNIT_INTEL_PT &&
	    (filter->action == FILTER_START || !filter->size))
		return "only filter and tracestop ranges for Intel PT";
	return NULL;
}

static struct hwt_error *resolve_filter(struct planner *planner)
{
	const struct record_request *request = planner->request;
	struct address_filters filters = {0};
	uint64_t most = 0;

	if (!request->filter)
		return NULL;
	if (!pmu_read_number(&planner->pmu, "nr_addr_filters", 10, &most) || !most)
		return error_new(ERROR_NO_HARDWARE,
				 "--filter: this machine's %s has no address filters",
				 planner->pmu.name);

	struct hwt_error *error =
		address_filters_resolve(request->filter, request->kallsyms, most, &filters);
	if (!error && filters.text)
		planner->plan->filter = keep_string(planner, filters.text);

	const char *objection = NULL;
	vector_for_each(filter, &filters.list)
		objection = objection ? objection : filter_objection(planner, filter);
	if (objection)
		planner_warn(planner, "Linux takes %s", objection);
	address_filters_free(&filters);
	return error;
}

/* What all the events have in common. */
static struct perf_event_attr basic_attr(const struct planner *planner)
{
	const struct record_request *request = planner->request;
	const struct record_plan *plan = planner->plan;
	bool timed = !plan->per_thread || request->timestamp;
	/* CoreSight's HW_ID records say whose trace id they give by their CPU. */
	bool with_cpu = !plan->per_thread || plan->unit == TRACE_UNIT_CORESIGHT;

	return (struct perf_event_attr){
		.size = sizeof(struct perf_event_attr),
		.sample_period = 1,
		.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_IDENTIFIER |
			       (timed ? PERF_SAMPLE_TIME : 0) | (with_cpu ? PERF_SAMPLE_CPU : 0),
		.read_format = PERF_FORMAT_ID,
		.sample_id_all = 1,
		.disabled = 1,
		.enable_on_exec = !plan->cpu_wide && !request->pids && !request->tids,
		/* The kernel maps no ring of an event that is inherited and on any CPU. */
		.inherit = !plan->per_thread && !request->tids,
	};
}

/* In KVM's host/guest mode, a guest has Intel PT to itself. */
static bool guests_own_pt(void)
{
	char line[SYSFS_LINE_SIZE];
	return sysfs_read_line("module/kvm_intel/parameters/pt_mode", line) && !strcmp(line, "1");
}

static void plan_trace_event(struct planner *planner)
{
	const struct event_spec *spec = &planner->spec;
	struct record_plan *plan = planner->plan;
	struct planned_event *event = &plan->events[plan->event_count++];
	struct perf_event_attr *attr = &event->attr;

	const struct event_term *period = event_spec_term(spec, "period");

	*attr = basic_attr(planner);
	if (period)
		attr->sample_period = period->value;
	attr->type = planner->pmu.type;
	attr->config = planner->pmu.config[0];
	attr->config1 = planner->pmu.config[1];
	attr->config2 = planner->pmu.config[2];
	event->config3 = planner->pmu.config[3];
	attr->exclude_user = !spec->user;
	attr->exclude_kernel = !spec->kernel;
	attr->exclude_hv = !spec->hypervisor;
	attr->exclude_host = spec->guest && !spec->host;
	attr->exclude_guest = !spec->guest;
	if (plan->unit == TRACE_UNIT_INTEL_PT)
		attr->exclude_guest = (spec->host && !spec->guest) || guests_own_pt();
}

static struct planned_event *add_dummy(struct planner *planner)
{
	struct planned_event *event = &planner->plan->events[planner->plan->event_count++];

	*event = (struct planned_event){.name = "dummy:u", .attr = basic_attr(planner)};
	event->attr.type = PERF_TYPE_SOFTWARE;
	event->attr.config = PERF_COUNT_SW_DUMMY;
	event->attr.exclude_kernel = event->attr.exclude_hv = event->attr.exclude_guest = 1;
	return event;
}

static void start_at_once(struct planned_event *event)
{
	event->attr.disabled = event->attr.enable_on_exec = 0;
}

/* What happens outside the traced tasks, and yet bears on their trace. */
static void plan_system_event(struct planner *planner, bool switches, bool text_changes)
{
	struct planned_event *event = add_dummy(planner);

	event->system_wide = true;
	event->attr.sample_type |= PERF_SAMPLE_TIME;
	event->attr.context_switch = switches;
	event->attr.text_poke = event->attr.ksymbol = text_changes;
	start_at_once(event);
}

static void plan_sideband(struct planner *planner)
{
	const struct record_plan *plan = planner->plan;
	bool pt = plan->unit == TRACE_UNIT_INTEL_PT;
	bool all_switches = plan->switches == SWITCH_CPU_WIDE && !plan->cpu_wide;
	/* As in perf, --kcore asks for them with any kind of trace. */
	bool text_changes = machine_allows(&planner->rights, PARANOID_CPUS) &&
			    (planner->request->kcore ||
			     (pt && planner->spec.kernel && pmu_get(&planner->pmu, "tsc")));
	struct planned_event *tracking = add_dummy(planner);
	struct perf_event_attr *attr = &tracking->attr;

	attr->mmap = attr->mmap2 = attr->comm = attr->comm_exec = attr->task = 1;
	attr->ksymbol = planner->spec.kernel && !text_changes;
	attr->context_switch = plan->switches != SWITCH_NONE && !all_switches;
	/* A task may map its code on one CPU, and then run it on a traced one. */
	tracking->system_wide = planner->request->cpus && planner->spec.user;
	/* The switch to a task must be on record before the task's trace begins. */
	if (plan->cpu_wide || (pt && attr->context_switch))
		start_at_once(tracking);
	if (all_switches || text_changes)
		plan_system_event(planner, all_switches, text_changes);
}

static struct hwt_error *make_plan(struct planner *planner)
{
	struct hwt_error *error = choose_event(planner);
	if (error)
		return error;

	choose_levels(planner);
	error = choose_target(planner);
	if (!error)
		error = resolve_filter(planner);
	if (!error)
		error = planner->plan->unit == TRACE_UNIT_INTEL_PT ? plan_intel_pt(planner)
								   : plan_coresight(planner);
	if (error)
		return error;

	plan_trace_event(planner);
	plan_sideband(planner);
	return planner->out_of_memory ? error_no_memory() : plan_rings(planner);
}

struct hwt_error *record_plan_make(const struct record_request *request, struct record_plan *plan)
{
	struct planner planner = {.request = request, .plan = plan};

	*plan = (struct record_plan){.request = request};
	machine_rights_gather(&planner.rights);
	struct hwt_error *error = make_plan(&planner);
	event_spec_free(&planner.spec);
	return error;
}

struct hwt_error *record_plan_trace_info(const struct record_plan *plan,
					 const struct timebase *time, word_list *body)
{
	size_t start = body->count;
	if (!append_words(body, plan->trace_info.items, plan->trace_info.count))
		return error_no_memory();
	if (time && plan->unit == TRACE_UNIT_INTEL_PT)
		plan_intel_pt_time(time, body->items + start);
	return NULL;
}

void record_plan_free(struct record_plan *plan)
{
	vector_free(&plan->cpus);
	vector_free(&plan->online_cpus);
	vector_free(&plan->warnings);
	vector_free(&plan->trace_info);
	arena_free(&plan->strings);
}
