/*
 * A PMU as sysfs describes it, and the config words that are being put together for it. After
 * pmu_find(), a protocol sets its defaults by their terms' names with pmu_set(), and applies what
 * the user gave to -e with pmu_choose_terms(). The PMU's `format` folder says where each term's
 * bits are.
 */
#pragma once

#include "record/event_spec.h"
#include "record/machine.h"

enum {
	/* config, config1, config2 and config3. */
	PMU_CONFIG_WORDS = 4,
};

/* The place of a term's value. Its bits need not be adjacent. */
struct pmu_field {
	unsigned word;
	/* 0 if the PMU has no such term. */
	uint64_t mask;
};

struct pmu {
	const char *name;
	uint32_t type;
	uint64_t config[PMU_CONFIG_WORDS];
	/* The bits that the user chose, which no default may change. */
	uint64_t chosen[PMU_CONFIG_WORDS];
};

/* False if the machine lacks it. The config is then all zeros, as it is otherwise. */
bool pmu_find(const char *name, struct pmu *pmu);

/* These read a file in the PMU's folder. False if it is missing, or holds no number. */
bool pmu_read_line(const struct pmu *pmu, const char *file, char line[SYSFS_LINE_SIZE]);
bool pmu_read_number(const struct pmu *pmu, const char *file, int base, uint64_t *value);

/* The value in caps/, or `otherwise` if the kernel does not say. */
uint64_t pmu_capability(const struct pmu *pmu, const char *name, uint64_t otherwise);

/* Appends the names in one of the PMU's folders, in order and with commas, or "none". */
void pmu_list(const struct pmu *pmu, const char *folder, struct text *names);

struct pmu_field pmu_field(const struct pmu *pmu, const char *term);

/* 0 if the PMU has no such term. */
uint64_t pmu_get(const struct pmu *pmu, const char *term);

bool pmu_is_chosen(const struct pmu *pmu, const char *term);

/* Does nothing if the PMU has no such term. */
void pmu_set(struct pmu *pmu, const char *term, uint64_t value);

/* perf's own terms, which any event can have and which are no fields of a PMU. */
#define GENERAL_TERMS                                                                                 \
	"period freq time call-graph max-stack stack-size branch_type inherit no-inherit aux-output " \
	"aux-sample-size aux-action nr overwrite no-overwrite percore metric-id"

bool is_general_term(const char *name);

/* Puts the user's other terms into the config, over any defaults. */
MUST_CHECK struct hwt_error *pmu_choose_terms(struct pmu *pmu, const struct event_spec *spec);
