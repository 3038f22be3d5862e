#include "record/hardware/event_open.h"

#include <errno.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "input/perf/format.h"
#include "record/doctor.h"

/* What newer kernels have added to the attribute as older headers have it. */
enum {
	AUX_ACTION_OFFSET = offsetof(struct perf_event_attr, aux_sample_size) + sizeof(uint32_t),
	CONFIG3_OFFSET = 128,
};

/* A kernel takes zeros past the end of its own attribute. */
union full_attr {
	struct perf_event_attr attr;
	uint8_t bytes[CONFIG3_OFFSET + sizeof(uint64_t)];
};

static union full_attr full_attr_of(const struct planned_event *event)
{
	union full_attr full;

	memset(&full, 0, sizeof(full));
	full.attr = event->attr;
	full.attr.size = sizeof(full);
	memcpy(full.bytes + CONFIG3_OFFSET, &event->config3, sizeof(event->config3));
	memcpy(full.bytes + AUX_ACTION_OFFSET, &event->aux_action, sizeof(event->aux_action));
	return full;
}

static int open_descriptor(const struct planned_event *event, struct event_place place, int leader)
{
	union full_attr full = full_attr_of(event);

	return (int)syscall(SYS_perf_event_open, &full, place.tid, place.cpu, leader,
			    PERF_FLAG_FD_CLOEXEC);
}

bool event_modify(const struct planned_event *event, int fd)
{
	union full_attr full = full_attr_of(event);

	return ioctl(fd, PERF_EVENT_IOC_MODIFY_ATTRIBUTES, &full) == 0;
}

/*
 * A kernel refuses a flag that it does not know. These came with Linux 6.0, 5.9 and 5.1. Some PMUs
 * cannot tell a guest from its host.
 */
static bool drop_newest_flag(struct planned_event *event)
{
	struct perf_event_attr *attr = &event->attr;

	if (attr->read_format & READ_FORMAT_LOST)
		attr->read_format &= ~(uint64_t)READ_FORMAT_LOST;
	else if (attr->text_poke)
		attr->text_poke = 0;
	else if (attr->ksymbol)
		attr->ksymbol = 0;
	else if (event->takes_samples && attr->exclude_guest)
		attr->exclude_guest = 0;
	else
		return false;
	return true;
}

static int open_as_supported(struct planned_event *event, struct event_place place, int leader)
{
	struct planned_event tried = *event;
	int fd;

	do
		fd = open_descriptor(&tried, place, leader);
	while (fd < 0 && (errno == EINTR || (errno == EINVAL && drop_newest_flag(&tried))));
	if (fd >= 0)
		*event = tried;
	return fd;
}

int event_open(struct planned_event *event, struct event_place place, int leader)
{
	int fd;

	while ((fd = open_as_supported(event, place, leader)) < 0 && event->takes_any_precision &&
	       event->attr.precise_ip && (errno == EINVAL || errno == EOPNOTSUPP))
		event->attr.precise_ip--;
	return fd;
}

enum paranoid_level event_level_needed(const struct record_plan *plan)
{
	if (plan->cpu_wide)
		return PARANOID_CPUS;
	return plan->events[PLAN_TRACE_EVENT].attr.exclude_kernel ? PARANOID_USER : PARANOID_KERNEL;
}

/*
 * Its version does not tell, as distributions have added this to older kernels. One that knows the
 * bit finds that a dummy cannot be paused, and any other takes it for a reserved one.
 */
static bool kernel_can_pause(void)
{
	struct planned_event dummy = {
		.attr = {.type = PERF_TYPE_SOFTWARE,
			 .config = PERF_COUNT_SW_DUMMY,
			 .disabled = 1,
			 .exclude_kernel = 1,
			 .exclude_hv = 1},
		.aux_action = AUX_START_PAUSED,
	};
	int fd = open_descriptor(&dummy, (struct event_place){-1, 0}, -1);

	if (fd >= 0)
		close(fd);
	return fd >= 0 || errno != EINVAL;
}

/* The kernel says no more than that something is invalid, so this goes by what is most likely. */
static const char *objection_to(const struct record_plan *plan, const struct planned_event *event)
{
	const struct perf_event_attr *attr = &event->attr;

	if (event->aux_action && !kernel_can_pause())
		return "pausing and resuming a trace needs Linux 6.13 or later";
	if (event->aux_action & AUX_START_PAUSED)
		return "this trace's driver cannot pause it, or does not support its settings";
	if (event->aux_action && !plan->events[PLAN_TRACE_EVENT].aux_action)
		return "this trace's driver cannot pause it, or the event cannot be in its group";
	if (attr->aux_sample_size)
		return "samples of the trace need Linux 5.5 or later, and an event that can be in "
		       "its group";
	if (attr->aux_output)
		return "aux-output needs a precise event, and a CPU that can write those to its trace";
	if (attr->type == PERF_TYPE_BREAKPOINT)
		return "the CPU has no breakpoint of that access, length and alignment";
	if (attr->sample_type & PERF_SAMPLE_READ && attr->inherit)
		return "before Linux 6.12, the modifier S needs --per-thread or -t";
	if (attr->precise_ip)
		return "it cannot be that precise here (cure: fewer p, or P)";
	if (attr->sample_type & PERF_SAMPLE_BRANCH_STACK)
		return "the CPU cannot give it those last branches";
	if (event->leader)
		return "it cannot take samples with these settings, or not in this group";
	return event->takes_samples ? "it cannot take samples with these settings" : NULL;
}

static struct hwt_error *explain_denial(const struct record_plan *plan,
					const struct planned_event *event)
{
	enum paranoid_level needed = event_level_needed(plan);

	if (!event->attr.exclude_kernel)
		needed = MIN(needed, PARANOID_KERNEL);
	if (event->attr.type == PERF_TYPE_TRACEPOINT)
		return error_new(ERROR_NO_HARDWARE,
				 "the kernel forbids it (cure: record as root or with CAP_PERFMON, "
				 "or sysctl kernel.perf_event_paranoid=-1)");
	return doctor_explain_refusal(needed, plan->request->pids || plan->request->tids);
}

struct hwt_error *event_explain_refusal(const struct record_plan *plan,
					const struct planned_event *event)
{
	int cause = errno;
	const char *objection;

	switch (cause) {
	case EACCES:
	case EPERM:
	/* A kernel that lists a PMU has the call, so this is a seccomp filter's answer. */
	case ENOSYS:
		return explain_denial(plan, event);
	case EBUSY:
		return error_new(ERROR_NO_HARDWARE,
				 "the trace hardware is in use (cure: end the other recording, "
				 "hypervisor or branch-sampling event that has it)");
	case EMFILE:
		return error_new(ERROR_NO_HARDWARE,
				 "too many open files, as each thread needs some on each CPU "
				 "(cure: raise ulimit -n, or use --per-thread)");
	case ENOSPC:
		return error_new(
			ERROR_NO_HARDWARE, "the CPU has no %s left for it (cure: ask for fewer)",
			event->attr.type == PERF_TYPE_BREAKPOINT ? "breakpoint" : "counter");
	case EOVERFLOW:
		return error_new(ERROR_NO_HARDWARE,
				 "its call chains are deeper than kernel.perf_event_max_stack");
	case ENOENT:
	case ENODEV:
		return error_new(ERROR_NO_HARDWARE, "the kernel has no such event there%s",
				 event->takes_samples ? "" : "; see `hwtrace doctor`");
	case EINVAL:
	case EOPNOTSUPP:
	case E2BIG:
		if ((objection = objection_to(plan, event)))
			return error_new(ERROR_NO_HARDWARE, "%s", objection);
		return error_new(ERROR_NO_HARDWARE,
				 "the kernel or the hardware does not support its settings, config "
				 "%#llx (cure: choose others with -e)",
				 event->attr.config);
	default:
		return error_new(ERROR_NO_HARDWARE, "perf_event_open: %s", strerror(cause));
	}
}

struct hwt_error *event_apply_filter(const struct planned_event *event, int fd)
{
	if (!event->filter || ioctl(fd, PERF_EVENT_IOC_SET_FILTER, event->filter) == 0)
		return NULL;
	if (errno == EOPNOTSUPP && !event->takes_samples)
		return error_new(
			HWT_ERROR_OS,
			"the kernel cannot apply the filter '%s': one on a file needs a process "
			"to trace, not -a or -C, and not every kind suits this hardware",
			event->filter);
	return error_os("the kernel refuses the filter '%s'", event->filter);
}

uint64_t event_lost_records(const struct planned_event *event, int fd, uint64_t id)
{
	struct reading {
		uint64_t value, id, lost;
	} reading;
	/* The kernel takes no group whose reading is larger. */
	uint8_t bytes[16 << 10];
	uint64_t format = event->attr.read_format;
	ssize_t size = format & READ_FORMAT_LOST ? read(fd, bytes, sizeof(bytes)) : 0;

	/* That of a group begins with the count of its events. */
	for (ssize_t at = format & PERF_FORMAT_GROUP ? sizeof(uint64_t) : 0;
	     at + (ssize_t)sizeof(reading) <= size; at += sizeof(reading)) {
		memcpy(&reading, bytes + at, sizeof(reading));
		if (reading.id == id)
			return reading.lost;
	}
	return 0;
}
