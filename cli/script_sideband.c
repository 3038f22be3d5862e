#include "script_sideband.h"

#include <linux/perf_event.h>

#define BIT(type) (1U << PERF_RECORD_##type)

#define DEFINE_SHOW(name, records)                                                                 \
	static struct hwt_error *name(void *target, const char *argument)                          \
	{                                                                                          \
		(void)argument;                                                                    \
		((struct sideband_arguments *)target)->shown_records |= (records);                 \
		return NULL;                                                                       \
	}

DEFINE_SHOW(show_mappings, BIT(MMAP) | BIT(MMAP2))
DEFINE_SHOW(show_tasks, BIT(COMM) | BIT(FORK) | BIT(EXIT))
DEFINE_SHOW(show_switches, BIT(SWITCH) | BIT(SWITCH_CPU_WIDE))
DEFINE_SHOW(show_namespaces, BIT(NAMESPACES))
DEFINE_SHOW(show_cgroups, BIT(CGROUP))
DEFINE_SHOW(show_losses, BIT(LOST))
DEFINE_SHOW(show_bpf, BIT(KSYMBOL) | BIT(BPF_EVENT))
DEFINE_SHOW(show_pokes, BIT(KSYMBOL) | BIT(TEXT_POKE))

#define MEMBER(member) offsetof(struct sideband_arguments, member)

const struct cli_option sideband_options[] = {
	{"show-mmap-events", 0, NULL, "show what is mapped", show_mappings, 0},
	{"show-task-events", 0, NULL, "show forks, exits and names", show_tasks, 0},
	{"show-switch-events", 0, NULL, "show context switches", show_switches, 0},
	{"show-namespace-events", 0, NULL, "show namespaces", show_namespaces, 0},
	{"show-cgroup-events", 0, NULL, "show cgroups", show_cgroups, 0},
	{"show-lost-events", 0, NULL, "show where records were lost", show_losses, 0},
	{"show-bpf-events", 0, NULL, "show BPF programs and their symbols", show_bpf, 0},
	{"show-text-poke-events", 0, NULL, "show changes to the kernel's code", show_pokes, 0},
	{"no-itrace", 0, NULL, "decode nothing; the file need not have a trace", take_flag,
	 MEMBER(no_itrace)},
	{"header", 0, NULL, "show the file's header first", take_flag, MEMBER(header)},
	{"header-only", 0, NULL, "show nothing else", take_flag, MEMBER(header_only)},
	{0},
};
