#include "record/hardware/hotplug.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <time.h>

#include "base/path.h"

enum {
	NS_PER_MS = 1000000,
	/* A look takes a system call for each CPU, so on a large machine there are fewer of them.
	 */
	REST_PER_CPU_NS = NS_PER_MS,
	/* How long a CPU can be listed as online and yet take no events. */
	PATIENCE_NS = 1000 * NS_PER_MS,
};

static uint64_t now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * UINT64_C(1000000000) + now.tv_nsec;
}

/* The list of online CPUs alone would not show one that has left and come back between two looks.
 */
static ino_t inode_of(int cpu)
{
	char path[PATH_MAX];
	struct stat status;

	if (!path_format(path, "%s/devices/system/cpu/cpu%d/topology", sysfs_root(), cpu) ||
	    stat(path, &status) < 0)
		return 0;
	return status.st_ino;
}

static bool make_room(struct hotplug *hotplug, const cpu_list *online)
{
	return !online->count || vector_extend_to(&hotplug->cpus, (size_t)*vector_last(online) + 1);
}

struct hwt_error *hotplug_begin(struct hotplug *hotplug, const cpu_list *online)
{
	if (!make_room(hotplug, online))
		return error_no_memory();
	hotplug->looked_at = now_ns();
	vector_for_each(cpu, online)
		hotplug->cpus.items[*cpu] = (struct watched_cpu){true, inode_of(*cpu), 0};
	return NULL;
}

/* `error` is why it stays untraced, or NULL. */
static void report(struct hotplug *hotplug, int cpu, const struct hwt_error *error)
{
	const struct census *census = hotplug->census;
	uint64_t missed = now_ns() - hotplug->cpus.items[cpu].missed_since;
	char text[sizeof(*census->untraced->named)];

	if (error)
		snprintf(text, sizeof(text), "CPU %d, ever since it came online (%.200s)", cpu,
			 error->message);
	else
		snprintf(text, sizeof(text),
			 "CPU %d, for up to %" PRIu64 " ms after it came online", cpu,
			 missed / NS_PER_MS + 1);
	untraced_add_cpu(census->untraced, census->writer, census->event_id, text);
}

static void catch_up(struct hotplug *hotplug, int number, bool is_last)
{
	struct watched_cpu *cpu = &hotplug->cpus.items[number];
	struct renewal renewal = {0};
	task_list followed = {0};
	bool inherits = hotplug->events->plan->events[PLAN_TRACE_EVENT].attr.inherit;

	if (inherits)
		census_list_tasks(hotplug->census, &followed);
	struct hwt_error *error = event_set_renew(hotplug->events, number,
						  inherits ? &followed : hotplug->tasks, &renewal);
	vector_free(&followed);

	bool tries_again = renewal.is_too_early && cpu->is_online && !is_last &&
			   now_ns() - cpu->missed_since < PATIENCE_NS;
	if (!tries_again && renewal.was_needed)
		report(hotplug, number, renewal.is_too_early && !cpu->is_online ? NULL : error);
	if (!tries_again)
		cpu->missed_since = 0;
	error_free(error);
}

void hotplug_look(struct hotplug *hotplug, bool is_last)
{
	uint64_t now = now_ns();
	if (!is_last && now - hotplug->looked_at < hotplug->cpus.count * REST_PER_CPU_NS)
		return;

	cpu_list online = {0};
	struct hwt_error *error = cpu_list_online(&online);
	/* If this fails, the next look makes up for it. */
	if (!error && make_room(hotplug, &online)) {
		for (int number = 0; (size_t)number < hotplug->cpus.count; number++) {
			struct watched_cpu *cpu = &hotplug->cpus.items[number], before = *cpu;
			cpu->is_online = cpu_list_has(&online, number);
			cpu->inode = cpu->is_online ? inode_of(number) : 0;
			if (cpu->is_online && !cpu->missed_since &&
			    (!before.is_online || (cpu->inode && cpu->inode != before.inode)))
				cpu->missed_since = hotplug->looked_at;
			if (cpu->missed_since)
				catch_up(hotplug, number, is_last);
		}
		hotplug->looked_at = now;
	}
	error_free(error);
	vector_free(&online);
}

void hotplug_free(struct hotplug *hotplug)
{
	vector_free(&hotplug->cpus);
}
