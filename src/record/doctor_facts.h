/* What /proc, /sys and PATH tell about this machine's means of tracing. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

enum cpu_family {
	CPU_OTHER,
	CPU_INTEL,
	CPU_OTHER_X86,
	CPU_ARM,
};

struct machine_facts {
	enum cpu_family family;
	char vendor[32];
	unsigned cpu_count;
	bool cpu_has_pt, is_virtual;

	bool has_pt_pmu, has_etm_pmu, has_coresight_bus, has_trace_units, has_sinks;

	bool has_perf_events;
	long paranoid, kptr_restrict, mlock_kb;
	/* RLIMIT_MEMLOCK in bytes, UINT64_MAX if there is none. */
	uint64_t memlock_limit;
	uint64_t capabilities;
	/* The errno of opening the most modest of events, or 0. */
	int open_error;
};

MUST_CHECK struct hwt_error *machine_facts_gather(struct machine_facts *facts);

/* A bit for each of ours that counts with the kernel: those of a user namespace do not. */
uint64_t machine_capabilities(void);
