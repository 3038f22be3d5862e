/*
 * How Intel PT was set up: which packets the trace can hold, and the rates of its clocks. A decoder
 * needs this before the first byte. It comes from a perf.data's metadata, or from the user.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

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
