/*
 * Counts the core's cycles while the trace is on. CYC packets give them outright. In a trace
 * without any, they are the time between MTC packets at the frequency that CBR gives.
 *
 * The second kind is worked out in floating point from the count and the time at which tracing last
 * resumed, as in perf. A walker that starts in the middle of a stream knows neither, and cannot
 * even round right without them. So it only keeps a journal of the times, and pt_cycles_carry()
 * does the arithmetic once the count before it is known.
 */
#pragma once

#include "flow/flow.h"
#include "protocol/pt/clock.h"

struct pt_cycle_entry {
	uint64_t ticks;
	/* The rate up to that time. */
	uint8_t bus_ratio;
	/* The time up to then does not count. */
	bool resumes;
};

struct pt_cycles {
	uint64_t total;
	/* There has been a CYC. */
	bool counted;
	/* The total holds at the packet that comes next. */
	bool exact;
	/* The flow has yet to be told. */
	bool is_stale;

	/* Without CYC: the total at a known time, and the rate since. */
	uint64_t base, base_ticks;
	uint8_t bus_ratio;

	/* The total then has only what CYC packets gave. A mark's `from` is the entries before it.
	 */
	bool keeps_journal;
	bool journal_has_gaps;
	VECTOR(struct pt_cycle_entry) journal;
};

/* Takes a timing packet after the clock has. */
void pt_cycles_update(struct pt_cycles *cycles, const struct pt_clock *clock,
		      const struct pt_packet *packet, bool enabled, bool in_status);

/* The time up to now does not count. */
void pt_cycles_resume(struct pt_cycles *cycles, const struct pt_clock *clock);

/* These two are as in struct chunk_ops. */
void pt_cycles_restart(struct pt_cycles *cycles);
bool pt_cycles_carry(struct pt_cycles *cycles, const struct pt_cycles *earlier,
		     const struct pt_config *config, struct batch *const *batches, size_t count);

void pt_cycles_free(struct pt_cycles *cycles);
