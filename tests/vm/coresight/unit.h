/*
 * A trace unit, ETMv4 or ETE, which does as its registers say. It is told where each block of code
 * went, and writes packets to its sink. It shares no code with the encoder of `record --emulate`,
 * which knows one configuration, user code alone and a sink of its own.
 */
#pragma once

#include "sinks.h"

enum ending {
	/* QEMU ends a block at other instructions too, which the trace does not mention. */
	ENDS_PLAINLY,
	ENDS_IN_CALL_TO_KERNEL,
	ENDS_IN_BARRIER,
	ENDS_IN_CONDITION,
	ENDS_IN_DIRECT_BRANCH,
	ENDS_IN_INDIRECT_BRANCH,
	ENDS_IN_EXCEPTION_RETURN,
};

struct block {
	uint64_t start, end;
	enum ending ending;
	bool links;
};

/* The numbers that the trace gives them. */
enum exception {
	EXCEPTION_CALL = 2,
	EXCEPTION_INSTRUCTION_FAULT = 11,
	EXCEPTION_DATA_FAULT = 12,
	EXCEPTION_INTERRUPT = 14,
};

struct unit {
	uint32_t *registers;
	/* The buffer has the trace while it is enabled, and otherwise the ETR. */
	struct trace_buffer *buffer;
	struct etr *etr;
	uint64_t (*read_timer)(void);
	/* CONTEXTIDR_EL1. */
	uint32_t thread;

	/* It is `tracing` while it is enabled and its filters pass the code that runs. */
	bool enabled, tracing;
	uint32_t bytes_to_sync;
	unsigned branches_to_stamp, cycles;
	uint32_t atoms;
	unsigned atom_count;
	uint64_t returns[8];
	unsigned return_count;
	/* What a decoder has been told. The latest address is first. */
	uint64_t addresses[3], time;
	uint32_t told_thread;
};

/* Answers a store to TRCPRGCTLR. */
void unit_switch(struct unit *unit);
/* The trace begins anew, with a sync point. */
void unit_restart(struct unit *unit);
/* All of the block has run, and `next` is to follow. */
void unit_retire(struct unit *unit, const struct block *block, uint64_t next);
void unit_take_exception(struct unit *unit, enum exception exception, uint64_t return_address,
			 uint64_t vector);
