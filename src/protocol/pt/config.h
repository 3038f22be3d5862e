/*
 * How Intel PT was set up: which packets the trace can hold, and the rates of its clocks. A decoder
 * needs this before the first byte. It comes from a perf.data's metadata, or from the user.
 */
#pragma once

#include "image/image.h"
#include "input/recording.h"

struct pt_config {
	bool tsc, mtc, cyc;
	bool return_compression;
	/* False with branch=0, and with notnt. */
	bool branches, tnt;
	bool ptwrite, power_events, event_trace;
	/* The CPU has Event Trace, so its MODE.Exec packets carry the interrupt flag. */
	bool reports_interrupt_flag;
	uint8_t mtc_period, cyc_threshold, psb_period;
	/* The TSC's rate over the crystal clock's. Both are 0 if unknown. */
	uint32_t tsc_ctc_numerator, tsc_ctc_denominator;
	/* The TSC's rate in bus clocks. 0 if unknown. */
	uint32_t nominal_ratio;
	/* All 0 if unknown. */
	uint32_t family, model, stepping;
	/* The address filters as the kernel got them, or NULL. */
	const char *filter;
};

static inline const struct pt_config *pt_recorded_config(const struct recording *recording)
{
	return recording->config;
}

/* Gives the recording a copy. False when memory runs out. */
static inline bool pt_attach_config(struct recording *recording, const struct pt_config *config)
{
	recording->nominal_ratio = config->nominal_ratio;
	recording->config = arena_alloc(&recording->arena, sizeof(*config));
	return recording->config && memcpy(recording->config, config, sizeof(*config));
}

/*
 * The ways in which some CPUs depart from the manual, by the numbers of Intel's specification
 * updates. Listed here are those whose workaround could misread another CPU's trace. BDM70, SKD010,
 * APL11 and SKL014 leave packets that can mean nothing else, and so are allowed for on every CPU.
 */
enum pt_erratum {
	/* The branch right before a transaction aborts can be given a wrong target. */
	PT_BDM64 = 1 << 0,
	/* An overflow can cut a CYC packet short. */
	PT_SKD007 = 1 << 1,
	/* A VM entry that ends the trace has a FUP, as if it had been interrupted. */
	PT_SKD022 = 1 << 2,
	/* A CYC right before a PSB can be dropped. */
	PT_SKL168 = 1 << 3,
	/* In a guest, a TMA has wrong values and one more byte. */
	PT_SKZ84 = 1 << 4,
	/* An overflow that ends while tracing is off can still have a FUP. */
	PT_APL12 = 1 << 5,
	/* A FUP can have the address after an indirect branch, rather than the branch's own. */
	PT_LATE_FUP = 1 << 6,
};

/* A set of enum pt_erratum. It is empty for a CPU that we do not know. */
unsigned pt_errata_of(const struct pt_config *config);

/*
 * The address filters that a trace was recorded with. Some CPUs leave the address out when a
 * direct branch leaves a filter's range, and then only the ranges tell which branch it was.
 */
struct pt_filter {
	/* An offset in the file, or an address if there is no file. */
	uint64_t start, size;
	char *file;
	/* Tracing stops inside the range, rather than outside it. */
	bool stops;
};

typedef VECTOR(struct pt_filter) pt_filters_t;

/* `text` is as the kernel takes it, such as "filter 0x1000/0x20@/bin/ls,stop 0x2000/0x8". */
MUST_CHECK struct hwt_error *pt_filters_parse(const char *text, pt_filters_t *filters);

void pt_filters_free(pt_filters_t *filters);

/* `mapping` is NULL for an address of the kernel, or of a bare trace. */
bool pt_filters_exclude(const pt_filters_t *filters, const struct mapping *mapping,
			uint64_t address);
