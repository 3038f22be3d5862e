/* Gives samples the instructions and cycles since the last one of their kind that had them. */
#pragma once

#include "perf/sample.h"

struct ipc_count {
	uint64_t instructions, cycles;
};

struct ipc {
	/* Any sample takes the latest count, whether or not that was made at its instruction. */
	bool approximate;
	/* The hardware counts cycles, so they are known only where it says. */
	bool counted;
	/* The latest count holds at the branch that comes next. */
	bool exact;
	/* The latest count, and the latest that held at a point which can have a sample. */
	uint64_t latest, settled;
	/* On Arm a count follows its instruction, so the next sample has that place's figures. */
	bool lags;
	/* Before the current block, or if counts lag, at the latest. */
	uint64_t instructions;
	struct ipc_count told[SAMPLE_EVENT];
};

void ipc_take_mark(struct ipc *ipc, const struct mark *mark);

/* At a point that can have a sample. */
static inline void ipc_arrive(struct ipc *ipc)
{
	if (ipc->exact)
		ipc->settled = ipc->latest;
}

/* Since the last sample of a kind that had them. 0 if they are not known here. */
uint64_t ipc_cycles(const struct ipc *ipc, enum sample_kind kind);

/* `ran` instructions of the current block have run, the sample's own among them. */
void ipc_stamp(struct ipc *ipc, struct sample *sample, unsigned ran);
