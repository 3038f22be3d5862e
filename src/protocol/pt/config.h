/*
 * How Intel PT was set up: which packets the trace can hold, and the rates of its clocks. A decoder
 * needs this before the first byte. It comes from a perf.data's metadata, or from the user.
 */
#pragma once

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
