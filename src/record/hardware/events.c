#include "record/hardware/events.h"

#include <errno.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "record/doctor.h"

/* Where an event is opened. Either can be -1, for any. */
struct place {
	int cpu, tid;
};

static enum paranoid_level level_needed(const struct record_plan *plan)
{
	if (plan->cpu_wide)
		return PARANOID_CPUS;
	return plan->events[PLAN_TRACE_EVENT].attr.exclude_kernel ? PARANOID_USER : PARANOID_KERNEL;
}

static struct hwt_error *explain_opening(const struct record_plan *plan,
					 const struct planned_event *event)
{
	switch (errno) {
	case EACCES:
	case EPERM:
	/* A kernel that lists a PMU has the call, so this is a seccomp filter's answer. */
	case ENOSYS:
		return doctor_explain_refusal(level_needed(plan),
					      plan->request->pids || plan->request->tids);
	case EBUSY:
		return error_new(ERROR_NO_HARDWARE,
				 "the trace hardware is in use (cure: end the other recording, "
				 "hypervisor or branch-sampling event that has it)");
	case EMFILE:
		return error_new(ERROR_NO_HARDWARE,
				 "too many open files, as each thread needs some on each CPU "
				 "(cure: raise ulimit -n, or use --per-thread)");
	case ENOENT:
	case ENODEV:
		return error_new(ERROR_NO_HARDWARE,
				 "the kernel has no such event there; see `hwtrace doctor`");
	case EINVAL:
	case EOPNOTSUPP:
	case E2BIG:
		return error_new(ERROR_NO_HARDWARE,
				 "the kernel or the hardware does not support its settings, config "
				 "%#llx (cure: choose others with -e)",
				 event->attr.config);
	default:
		return error_new(ERROR_NO_HARDWARE, "perf_event_open: %s", strerror(errno));
	}
}

static struct hwt_error *set_filter(int fd, const char *filter)
{
	if (ioctl(fd, PERF_EVENT_IOC_SET_FILTER, filter) == 0)
		return NULL;
	if (errno == EOPNOTSUPP)
		return error_new(
			HWT_ERROR_OS,
			"the kernel cannot apply the filter '%s': one on a file needs a process "
			"to trace, not -a or -C, and not every kind suits this hardware",
			filter);
	return error_os("the kernel refuses the filter '%s'", filter);
}

/* A CPU's ring has the CPU's number, by which perf's CoreSight decoder looks it up. */
static struct event_ring *ring_at(struct event_set *set, struct place place)
{
	vector_for_each(shared, &set->rings)
		if (shared->ring.cpu == place.cpu &&
		    (place.cpu >= 0 || shared->ring.tid == place.tid))
			return shared;
	int index = set->plan->per_thread ? (int)set->rings.count : place.cpu;
	struct event_ring shared = {.ring = {.index = index, .cpu = place.cpu, .tid = place.tid}};
	return vector_push(&set->rings, shared) ? vector_last(&set->rings) : NULL;
}

/* Takes over the descriptor. */
static struct hwt_error *attach(struct event_set *set, struct open_event event, struct place place)
{
	struct event_ring *shared = ring_at(set, place);
	if (!shared || !vector_push(&shared->events, event)) {
		close(event.fd);
		return error_no_memory();
	}
	struct written_id id = {.ring = shared->ring.index, .cpu = place.cpu, .tid = place.tid};
	if (ioctl(event.fd, PERF_EVENT_IOC_ID, &id.id) < 0)
		return error_new(ERROR_NO_HARDWARE, "cannot learn its id: %s", strerror(errno));
	if (!vector_push(&set->ids[event.kind], id))
		return error_no_memory();

	if (shared->events.count == 1)
		return ring_map(&shared->ring, event.fd, set->plan, event.kind == PLAN_TRACE_EVENT);
	if (ioctl(event.fd, PERF_EVENT_IOC_SET_OUTPUT, shared->events.items[0].fd) < 0)
		return error_new(ERROR_NO_HARDWARE, "cannot share a ring: %s", strerror(errno));
	return NULL;
}

/* config3 follows the attribute as older headers have it. A kernel takes zeros past its own. */
static int open_descriptor(const struct planned_event *event, struct place place)
{
	enum {
		CONFIG3_OFFSET = 128
	};
	union {
		struct perf_event_attr attr;
		uint64_t words[CONFIG3_OFFSET / sizeof(uint64_t) + 1];
	} full;
	memset(&full, 0, sizeof(full));
	full.attr = event->attr;
	full.attr.size = sizeof(full);
	full.words[ARRAY_SIZE(full.words) - 1] = event->config3;
	return (int)syscall(SYS_perf_event_open, &full, place.tid, place.cpu, -1,
			    PERF_FLAG_FD_CLOEXEC);
}

/* A kernel refuses a flag that it does not know. These came with Linux 5.9 and 5.1. */
static bool drop_newest_flag(struct perf_event_attr *attr)
{
	if (attr->text_poke)
		attr->text_poke = 0;
	else if (attr->ksymbol)
		attr->ksymbol = 0;
	else
		return false;
	return true;
}

static int open_as_supported(struct planned_event *event, struct place place)
{
	int fd;
	do
		fd = open_descriptor(event, place);
	while (fd < 0 && (errno == EINTR || (errno == EINVAL && drop_newest_flag(&event->attr))));
	return fd;
}

static struct hwt_error *open_one(struct event_set *set, size_t kind, struct place place)
{
	const struct record_plan *plan = set->plan;
	int fd = open_as_supported(&set->kinds[kind], place);
	/* A thread may have ended since it was listed. */
	if (fd < 0)
		return errno == ESRCH ? NULL : explain_opening(plan, &set->kinds[kind]);
	struct hwt_error *error = attach(set, (struct open_event){fd, kind, place.tid >= 0}, place);
	if (!error && kind == PLAN_TRACE_EVENT && plan->filters.text)
		error = set_filter(fd, plan->filters.text);
	return error;
}

static struct hwt_error *open_on_cpu(struct event_set *set, size_t kind, int cpu,
				     const task_list *tasks)
{
	if (set->plan->cpu_wide || set->plan->events[kind].system_wide)
		return open_one(set, kind, (struct place){cpu, -1});
	vector_for_each(task, tasks) {
		struct hwt_error *error = open_one(set, kind, (struct place){cpu, task->tid});
		if (error)
			return error;
	}
	return NULL;
}

/* Sideband comes from all CPUs: what is mapped on one that is not traced runs on others too. */
static struct hwt_error *open_kind(struct event_set *set, size_t kind, const task_list *tasks)
{
	const struct record_plan *plan = set->plan;
	const char *name = plan->events[kind].name;
	if (plan->per_thread && !plan->events[kind].system_wide)
		return error_wrap(open_on_cpu(set, kind, -1, tasks), "cannot open %s", name);
	vector_for_each(cpu, kind == PLAN_TRACE_EVENT ? &plan->cpus : &plan->online_cpus) {
		struct hwt_error *error = open_on_cpu(set, kind, *cpu, tasks);
		if (error)
			return error_wrap(error, "cannot open %s on CPU %d", name, *cpu);
	}
	return NULL;
}

static void allow_many_files(struct rlimit *before)
{
	if (getrlimit(RLIMIT_NOFILE, before) == 0)
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){before->rlim_max, before->rlim_max});
}

static struct hwt_error *open_all(struct event_set *set, const struct record_plan *plan,
				  const task_list *tasks)
{
	*set = (struct event_set){.plan = plan};
	memcpy(set->kinds, plan->events, sizeof(set->kinds));
	allow_many_files(&set->file_limit);
	for (size_t kind = 0; kind < plan->event_count; kind++) {
		struct hwt_error *error = open_kind(set, kind, tasks);
		if (error)
			return error;
		if (!set->ids[kind].count)
			return error_new(HWT_ERROR_OS, "the threads to be traced have all ended");
	}
	return NULL;
}

static bool has_too_large_ring(const struct event_set *set)
{
	return set->rings.count && vector_last(&set->rings)->ring.is_too_large;
}

/*
 * Only the kernel knows what else the user has locked, and how much memory a driver can find.
 * Smaller rings need new events, as the size is in the trace event's watermark.
 */
struct hwt_error *event_set_open(struct event_set *set, struct record_plan *plan,
				 const task_list *tasks)
{
	*set = (struct event_set){0};
	if (machine_kills_for_events())
		return doctor_explain_refusal(level_needed(plan), false);
	for (;;) {
		struct hwt_error *error = open_all(set, plan, tasks);
		if (!error || !has_too_large_ring(set) || !record_plan_shrink_rings(plan))
			return error;
		error_free(error);
		event_set_close(set);
	}
}

struct hwt_error *event_set_foresee(const struct record_plan *plan)
{
	struct hwt_error *error = doctor_check_permission(level_needed(plan));
	if (!error && record_plan_locked_size(plan) > plan->allowance)
		error = record_plan_refuse_rings(plan, "cannot lock", CURE_FOR_LOCKED_MEMORY);
	return error_wrap(error, "cannot open %s", plan->events[PLAN_TRACE_EVENT].name);
}

void event_set_close(struct event_set *set)
{
	vector_for_each(shared, &set->rings) {
		ring_unmap(&shared->ring);
		vector_for_each(event, &shared->events)
			close(event->fd);
		vector_free(&shared->events);
	}
	vector_free(&set->rings);
	for (size_t kind = 0; kind < PLAN_MAX_EVENTS; kind++)
		vector_free(&set->ids[kind]);
	if (set->file_limit.rlim_max)
		setrlimit(RLIMIT_NOFILE, &set->file_limit);
}

/* It fails only for an event whose thread or CPU has gone. */
void event_ring_switch(const struct event_ring *shared, size_t kind, bool on)
{
	vector_for_each(event, &shared->events)
		if (event->kind == kind)
			ioctl(event->fd, on ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
}

void event_set_switch(const struct event_set *set, size_t kind, bool on)
{
	vector_for_each(shared, &set->rings)
		event_ring_switch(shared, kind, on);
}

int event_ring_fd(const struct event_ring *shared)
{
	return shared->watched < shared->events.count ? shared->events.items[shared->watched].fd
						      : -1;
}

bool event_set_has_tasks(const struct event_set *set)
{
	vector_for_each(shared, &set->rings)
		if (event_ring_fd(shared) >= 0 &&
		    shared->events.items[shared->watched].follows_task)
			return true;
	return false;
}
