/* The sizes of the rings, which are locked memory and so depend on who is recording. */
#include <inttypes.h>
#include <limits.h>
#include <linux/capability.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

#include "record/doctor_facts.h"
#include "record/planner.h"

enum {
	KIB = 1024,
	PRIVILEGED_AUX_SIZE = 4096 * KIB,
	/* Together these fit in the kernel's default allowance. */
	MODEST_AUX_SIZE = 128 * KIB,
	MODEST_DATA_SIZE = 256 * KIB,
	DEFAULT_MLOCK_KB = 516,
	DEFAULT_PARANOIA = 2,
	/* A sync point comes at the first packet boundary after its period. */
	PSB_SLACK = 256,
};

/* The number in a file of /proc, for which PROCFS_PATH can stand in. */
static long long read_proc(const char *name, long long otherwise)
{
	const char *root = getenv("PROCFS_PATH");
	char path[PATH_MAX], contents[64];

	snprintf(path, sizeof(path), "%s/%s", root ? root : "/proc", name);
	FILE *file = fopen(path, "re");
	if (!file)
		return otherwise;
	contents[fread(contents, 1, sizeof(contents) - 1, file)] = '\0';
	fclose(file);

	char *end;
	long long value = strtoll(contents, &end, 10);
	return end == contents ? otherwise : value;
}

void plan_read_privileges(struct privileges *may)
{
	long long paranoia = read_proc("sys/kernel/perf_event_paranoid", DEFAULT_PARANOIA);
	long long allowance = read_proc("sys/kernel/perf_event_mlock_kb", DEFAULT_MLOCK_KB);
	uint64_t held = machine_capabilities();
	bool monitor = held >> CAP_SYS_ADMIN & 1 || held >> CAP_PERFMON & 1;

	*may = (struct privileges){
		.trace_kernel = monitor || paranoia <= 1,
		.trace_cpus = monitor || paranoia <= 0,
		.lock_any_memory = held >> CAP_IPC_LOCK & 1 || paranoia < 0,
		.locked_per_cpu = (uint64_t)MIN(MAX(allowance, 0), INT_MAX) * KIB,
	};
}

static uint64_t page_size(void)
{
	return (uint64_t)sysconf(_SC_PAGESIZE);
}

/* The smallest ring that holds so many bytes. */
static uint64_t ring_for(uint64_t bytes)
{
	uint64_t size = page_size();
	while (size < bytes && size << 1)
		size <<= 1;
	return size;
}

static uint64_t default_data_size(const struct planner *planner)
{
	if (!planner->may.lock_any_memory && !planner->request->aux_size)
		return MODEST_DATA_SIZE;

	/* The largest that fits in the allowance beside its control page. */
	uint64_t size = page_size();
	while (2 * size + page_size() <= planner->may.locked_per_cpu)
		size *= 2;
	return size;
}

static uint64_t default_aux_size(const struct planner *planner)
{
	if (planner->request->snapshot_size)
		return planner->request->snapshot_size;
	return planner->may.lock_any_memory ? PRIVILEGED_AUX_SIZE : MODEST_AUX_SIZE;
}

static struct hwt_error *plan_snapshots(struct planner *planner)
{
	struct record_plan *plan = planner->plan;
	uint64_t asked = planner->request->snapshot_size;

	plan->snapshot_size = asked ? asked : plan->aux_size;
	if (asked > plan->aux_size)
		return error_new(HWT_ERROR_USAGE,
				 "a snapshot of %" PRIu64
				 " bytes is larger than the AUX ring of %" PRIu64 " (see -m)",
				 asked, plan->aux_size);
	if (plan->psb_period && plan->snapshot_size <= plan->psb_period + PSB_SLACK)
		planner_warn(planner,
			     "a snapshot of %" PRIu64 " bytes may hold no sync point, as they are "
			     "%" PRIu64 " apart: raise -S or lower psb_period",
			     plan->snapshot_size, plan->psb_period);
	return NULL;
}

/* Only a warning, as the kernel alone knows what else the user has locked. */
static void check_locked_memory(struct planner *planner)
{
	const struct record_plan *plan = planner->plan;
	struct rlimit limit;

	if (planner->may.lock_any_memory || getrlimit(RLIMIT_MEMLOCK, &limit) ||
	    limit.rlim_cur == RLIM_INFINITY)
		return;

	uint64_t rings = plan->per_thread ? 1 : plan->cpus.count;
	uint64_t needed = rings * (page_size() + plan->data_size + plan->aux_size);
	uint64_t allowed = plan->online_cpus.count * planner->may.locked_per_cpu + limit.rlim_cur;
	if (needed > allowed)
		planner_warn(planner,
			     "the rings need %" PRIu64 " KiB of locked memory, and %" PRIu64
			     " are allowed: lower -m, or raise ulimit -l or perf_event_mlock_kb",
			     needed / KIB, allowed / KIB);
}

struct hwt_error *plan_rings(struct planner *planner)
{
	const struct record_request *request = planner->request;
	struct record_plan *plan = planner->plan;

	plan->data_size =
		ring_for(request->data_size ? request->data_size : default_data_size(planner));
	plan->aux_size =
		ring_for(request->aux_size ? request->aux_size : default_aux_size(planner));
	check_locked_memory(planner);
	if (request->snapshots)
		return plan_snapshots(planner);

	/* The driver fills one half while the other is read. */
	if (plan->unit == TRACE_UNIT_INTEL_PT && plan->aux_size < 2 * page_size())
		return error_new(HWT_ERROR_USAGE,
				 "-m: Intel PT needs an AUX ring of at least %" PRIu64 " KiB",
				 2 * page_size() / KIB);
	return NULL;
}
