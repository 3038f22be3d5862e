/* What the streams of one recording share. */
#pragma once

#include "protocol/coresight/clock.h"
#include "protocol/decoder.h"

/* Which field of a context holds the thread's id. */
enum thread_id_field {
	THREAD_ID_NOWHERE,
	THREAD_ID_IN_CONTEXT_ID,
	/* Under a kernel at EL2, whose guests then run at EL1. */
	THREAD_ID_IN_VMID,
};

struct exec_record {
	moment_t moment;
	int32_t pid;
};

struct etm_setup {
	struct decoder_inputs inputs;
	struct etm_clock clock;
	enum thread_id_field thread_ids;
	uint64_t kernel_start;
	/* If any record has a time: those without tell of how things stood before the trace. */
	moment_t first_timed;
	VECTOR(struct exec_record) execs;
};
