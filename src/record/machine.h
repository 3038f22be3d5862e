/*
 * What /proc and /sys tell about this machine's means of tracing: its CPUs, the kernel's settings
 * and our rights. Gather a struct machine_facts once, and then ask it. The doctor and the protocols
 * turn the facts into findings for the user. As for perf, the variables SYSFS_PATH and PROCFS_PATH
 * can name other trees than /sys and /proc.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"
#include "base/text.h"
#include "base/vector.h"

#define SYSFS_PMUS "bus/event_source/devices"

enum {
	SYSFS_LINE_SIZE = 4096
};

const char *sysfs_root(void);

/* False for a copy or a made-up tree, which describes another machine than the running one. */
bool sysfs_is_live(void);

/* Reads the first line of a file, by its path under sysfs. False if it cannot be read. */
bool sysfs_read_line(const char *path, char line[SYSFS_LINE_SIZE]);

/* Whether any path under sysfs matches a shell pattern. */
bool sysfs_has(const char *pattern);

/* A set of CPUs in ascending order. It is written as in "0-3,8". */
typedef VECTOR(int) cpu_list;

MUST_CHECK struct hwt_error *cpu_list_online(cpu_list *cpus);

/* The CPUs that are there and can come online. */
MUST_CHECK struct hwt_error *cpu_list_offline(const cpu_list *online, cpu_list *cpus);

/* For a list from sysfs. */
MUST_CHECK struct hwt_error *cpu_list_parse(const char *text, cpu_list *cpus);

bool cpu_list_has(const cpu_list *cpus, int cpu);

/* The CPUs of -C's argument, each of which must be online. NULL stands for all that are. */
MUST_CHECK struct hwt_error *cpu_list_choose(const char *text, const cpu_list *online,
					     cpu_list *cpus);

void cpu_list_format(const cpu_list *cpus, struct text *text);

/* Distributions give the levels of perf_event_paranoid above 2 meanings of their own. */
enum kernel_family {
	/* Debian's, and any that we do not know, as many carry its patch: 3 forbids everything. */
	KERNEL_DEBIAN,
	/* 3 is as 2, and 4 forbids everything. */
	KERNEL_UBUNTU,
	/* As Debian's, but a system property sets the level. */
	KERNEL_ANDROID,
	/* Every level above 2 is as 2, as in Linux itself. */
	KERNEL_FEDORA,
};

/* The highest perf_event_paranoid at which anyone may trace each of these. */
enum paranoid_level {
	PARANOID_CPUS = 0,
	PARANOID_KERNEL = 1,
	PARANOID_USER = 2,
};

struct machine_facts {
	/* From cpuinfo: x86 has a vendor and flags, and Arm has an implementer. */
	char vendor[32], flags[SYSFS_LINE_SIZE];
	bool has_implementer;
	unsigned cpu_count;
	bool is_virtual;

	bool has_perf_events;
	enum kernel_family kernel;
	long paranoid, kptr_restrict, mlock_kb, max_sample_rate;
	/* RLIMIT_MEMLOCK in bytes, UINT64_MAX if there is none. */
	uint64_t memlock_limit;
	/* A bit for each of ours that counts with the kernel: those of a user namespace do not. */
	uint64_t capabilities;
	/* Whether machine_try_event() has opened a dummy event, and the errno of that, or 0. */
	bool has_tried;
	int open_error;
};

/* Even if this fails, it has gathered all that could be read. */
MUST_CHECK struct hwt_error *machine_facts_gather(struct machine_facts *facts);

/* Only the kernel's settings, and our limits and capabilities. */
void machine_rights_gather(struct machine_facts *facts);

/* Adds what the kernel says: seccomp or a security module can forbid what every setting allows. */
void machine_try_event(struct machine_facts *facts);

bool machine_has_cpu_flag(const struct machine_facts *facts, const char *flag);
bool machine_has_capability(const struct machine_facts *facts, int capability);

/* Whether we may trace what needs this level, as Linux itself has it. */
bool machine_allows(const struct machine_facts *facts, enum paranoid_level needed);

/* Whether a seccomp filter answers perf_event_open by killing the caller, as systemd's do. */
bool machine_kills_for_events(void);

#define CURE_FOR_CPU "use an Intel CPU, or an Arm one with CoreSight"

enum machine_verdict {
	VERDICT_FINE,
	/* Some ways of recording are closed. */
	VERDICT_LIMITED,
	/* Nothing can be recorded on hardware. */
	VERDICT_BLOCKED,
};

struct finding {
	const char *topic;
	enum machine_verdict verdict;
	char text[768];
	/* NULL if all is fine. */
	const char *cure;
};

PRINTF_LIKE(3)
struct finding finding_new(enum machine_verdict verdict, const char *cure, const char *format, ...);

/* The finding that a hypervisor withholds the trace hardware of this name. */
struct finding finding_of_hypervisor(const char *hardware);
