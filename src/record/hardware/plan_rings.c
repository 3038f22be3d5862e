/* The rings of a plan: how many there are, how large, and what follows from their size. */
#include <inttypes.h>

#include "record/hardware/planner.h"
#include "record/hardware/procfs.h"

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
