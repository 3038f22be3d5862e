/*
 * Intel PT's AUXTRACE_INFO record, in both directions. A recorder fills in a struct pt_info and
 * calls pt_info_write(). A reader gets the trace's configuration out of it with pt_setup_read().
 */
#pragma once

#include "base/text.h"
#include "protocol/pt/config.h"

/* The record's 64-bit words, in the order of the file. Older files end after `per_cpu`. */
struct pt_info {
	uint64_t pmu_type;
	/* The conversion from the TSC to the kernel's clock, and whether it is valid. */
	uint64_t time_shift, time_mult, time_zero, has_time_zero;
	/* Each mask says where that term is in the event's `config`. */
	uint64_t tsc_mask, noretcomp_mask;
	/* An enum switch_source. */
	uint64_t switches;
	uint64_t snapshots, per_cpu;
	uint64_t mtc_mask, mtc_period_mask;
	uint64_t tsc_ctc_numerator, tsc_ctc_denominator;
	uint64_t cyc_mask;
	uint64_t nominal_ratio;
	/* The address filters or NULL. The file has their length, and their text in whole words. */
	const char *filter;
	uint64_t has_event_trace;
};

/* Appends what follows the record's type word, for perf_writer_auxtrace_info(). */
void pt_info_write(const struct pt_info *info, struct text *body);

MUST_CHECK struct hwt_error *pt_setup_read(struct recording *recording);
