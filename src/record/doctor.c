#include "record/doctor.h"

#include <inttypes.h>
#include <libgen.h>
#include <linux/capability.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "record/doctor_facts.h"
#include "record/emulate/qemu.h"

enum {
	/* What one CPU's rings take by default: without privileges, and with them. */
	SMALL_RINGS_KB = 128 + 256 + 4,
	LARGE_RINGS_KB = 4096 + 512 + 4,
	/* A control page, a page of records and a page of trace. */
	LEAST_RINGS_KB = 3 * 4,
};

PRINTF_LIKE(3)
static struct finding found(enum verdict verdict, const char *cure, const char *format, ...)
{
	struct finding finding = {.verdict = verdict, .cure = cure};
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(finding.text, sizeof(finding.text), format, arguments);
	va_end(arguments);
	return finding;
}

static bool has_capability(const struct machine_facts *facts, int capability)
{
	return facts->capabilities >> capability & 1;
}

static struct finding in_virtual_machine(const char *tracer)
{
	return found(VERDICT_BLOCKED, "record on the host, or on a bare-metal instance",
		     "this is a virtual machine, and its hypervisor does not pass on %s", tracer);
}

static struct finding why_no_pt(const struct machine_facts *facts)
{
	if (facts->cpu_has_pt)
		return found(VERDICT_BLOCKED,
			     "boot a kernel with CONFIG_PERF_EVENTS and CONFIG_CPU_SUP_INTEL, and "
			     "look for 'pt:' in dmesg",
			     "the CPU has Intel PT, but the kernel has no intel_pt driver");
	if (facts->is_virtual)
		return in_virtual_machine("Intel PT");
	return found(VERDICT_BLOCKED,
		     "use a Broadwell, a Goldmont or a later CPU, with Processor Trace enabled in "
		     "the firmware",
		     "this Intel CPU has no Intel PT");
}

static struct finding examine_coresight(const struct machine_facts *facts)
{
	if (facts->has_trace_units && facts->has_sinks)
		return found(VERDICT_FINE, NULL, "CoreSight (cs_etm)");
	if (facts->has_trace_units)
		return found(VERDICT_BLOCKED, "modprobe coresight-tmc, or coresight-trbe",
			     "CoreSight has trace units, but no driver offers a sink");
	if (facts->is_virtual)
		return in_virtual_machine("CoreSight");
	if (facts->has_etm_pmu || facts->has_coresight_bus)
		return found(VERDICT_BLOCKED,
			     "modprobe coresight-etm4x; the device tree or ACPI must describe the "
			     "units too",
			     "the CoreSight driver has found no trace unit");
	return found(VERDICT_BLOCKED,
		     "modprobe -a coresight-etm4x coresight-tmc, in a kernel with CONFIG_CORESIGHT",
		     "the kernel has no CoreSight driver loaded");
}

static struct finding examine_hardware(const struct machine_facts *facts)
{
	const char *other_cpu = "use an Intel CPU, or an Arm one with CoreSight";

	if (facts->has_pt_pmu)
		return found(VERDICT_FINE, NULL, "Intel PT (intel_pt)");
	if (facts->has_etm_pmu || facts->family == CPU_ARM)
		return examine_coresight(facts);
	if (facts->family == CPU_INTEL)
		return why_no_pt(facts);
	if (facts->family == CPU_OTHER_X86)
		return found(VERDICT_BLOCKED, other_cpu, "this CPU (%s) has no Intel PT",
			     facts->vendor);
	return found(VERDICT_BLOCKED, other_cpu, "this CPU has neither Intel PT nor CoreSight");
}

static struct finding examine_paranoia(long level)
{
	const char *cure = "sysctl kernel.perf_event_paranoid=-1, or run as root";

	if (level < 0)
		return found(VERDICT_FINE, NULL, "perf_event_paranoid is %ld", level);
	/* Levels above 2 are Debian's, Ubuntu's and Android's. */
	if (level > 2)
		return found(VERDICT_BLOCKED,
			     "sysctl kernel.perf_event_paranoid=2 (or less), or run as root",
			     "perf_event_paranoid is %ld, which forbids all tracing", level);
	const char *const closed[] = {
		"no tracepoints",
		"only your own processes, so no -a or -C",
		"only user space of your own processes, so no /k, -a or -C",
	};
	return found(VERDICT_LIMITED, cure, "perf_event_paranoid is %ld: %s", level, closed[level]);
}

static struct finding examine_permission(const struct machine_facts *facts)
{
	if (!facts->has_perf_events)
		return found(VERDICT_BLOCKED, "boot a kernel with CONFIG_PERF_EVENTS",
			     "the kernel has no perf events");

	struct finding finding = examine_paranoia(facts->paranoid);
	/* The levels above 2 yield only to CAP_SYS_ADMIN. */
	if (has_capability(facts, CAP_SYS_ADMIN) ||
	    (has_capability(facts, CAP_PERFMON) && facts->paranoid <= 2))
		finding = found(VERDICT_FINE, NULL,
				"privileged, so perf_event_paranoid (%ld) does not apply",
				facts->paranoid);
	if (finding.verdict != VERDICT_BLOCKED && facts->open_error)
		return found(VERDICT_BLOCKED,
			     "allow it in the container's seccomp profile (docker run --cap-add "
			     "PERFMON) or the security module's policy",
			     "perf_event_open fails: %s", strerror(facts->open_error));
	return finding;
}

/* A user may lock perf_event_mlock_kb for each CPU, and a process its RLIMIT_MEMLOCK on top. */
static struct finding examine_locked_memory(const struct machine_facts *facts)
{
	const char *cure = "raise ulimit -l or sysctl kernel.perf_event_mlock_kb";

	if (has_capability(facts, CAP_IPC_LOCK) || facts->paranoid < 0 ||
	    facts->memlock_limit == UINT64_MAX)
		return found(VERDICT_FINE, NULL, "no limit");

	uint64_t kb = (uint64_t)MAX(facts->mlock_kb, 0) +
		      facts->memlock_limit / 1024 / MAX(facts->cpu_count, 1U);
	if (kb >= LARGE_RINGS_KB)
		return found(VERDICT_FINE, NULL, "%" PRIu64 " KiB for each CPU", kb);
	if (kb < LEAST_RINGS_KB)
		return found(VERDICT_BLOCKED, cure, "%" PRIu64 " KiB for each CPU holds no ring",
			     kb);
	return found(VERDICT_LIMITED, cure, "%" PRIu64 " KiB for each CPU: %s", kb,
		     kb < SMALL_RINGS_KB ? "the default rings do not fit, so give a smaller -m"
					 : "only small rings fit, and those lose trace sooner");
}

static struct finding examine_kernel_symbols(const struct machine_facts *facts)
{
	if (has_capability(facts, CAP_SYSLOG) ? facts->kptr_restrict < 2
					      : !facts->kptr_restrict && facts->paranoid < 2)
		return found(VERDICT_FINE, NULL, "kallsyms shows addresses");
	return found(VERDICT_LIMITED, "sysctl kernel.kptr_restrict=0 kernel.perf_event_paranoid=1",
		     "hidden, with kptr_restrict %ld and perf_event_paranoid %ld: the kernel "
		     "cannot be decoded or filtered",
		     facts->kptr_restrict, facts->paranoid);
}

static struct finding examine_emulation(bool *is_possible)
{
	char working[sizeof(" x86_64 i386 aarch64 arm")] = "", *end = working;
	struct hwt_error *failure = NULL;
	struct emulator emulator, last = {0};

	for (enum guest guest = 0; guest < GUESTS; guest++) {
		struct hwt_error *error = qemu_find_emulator(guest, &emulator);
		if (!error) {
			end = stpcpy(stpcpy(end, " "), guest_name(guest));
			last = emulator;
		} else if (failure) {
			error_free(error);
		} else {
			failure = error;
		}
	}
	*is_possible = *working;
	if (!failure)
		return found(VERDICT_FINE, NULL, "QEMU in %s ran a test program for%s",
			     dirname(last.qemu), working);

	struct finding finding =
		found(VERDICT_LIMITED, QEMU_CURE, "%s%s%s%s", *working ? "only for" : "", working,
		      *working ? ": " : "", failure->message);
	error_free(failure);
	return finding;
}

static struct finding about(const char *topic, struct finding finding)
{
	finding.topic = topic;
	return finding;
}

struct hwt_error *doctor_examine(struct diagnosis *diagnosis)
{
	struct machine_facts facts;
	struct hwt_error *error = machine_facts_gather(&facts);
	if (error)
		return error;

	bool can_emulate = false;
	*diagnosis = (struct diagnosis){
		.findings =
			{
				about("hardware", examine_hardware(&facts)),
				about("permission", examine_permission(&facts)),
				about("locked memory", examine_locked_memory(&facts)),
				about("kernel symbols", examine_kernel_symbols(&facts)),
				about("emulation", examine_emulation(&can_emulate)),
			},
		.can_trace = true,
	};
	diagnosis->can_emulate = can_emulate;
	for (size_t i = 0; i < DOCTOR_TOPICS; i++)
		diagnosis->can_trace &= diagnosis->findings[i].verdict != VERDICT_BLOCKED;
	return NULL;
}
