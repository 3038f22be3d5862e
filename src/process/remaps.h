/*
 * Lists where code took the place of other code. A trace without time is decoded one stretch at a
 * time, against the mappings at the stretch's end, and only at these addresses can that be wrong.
 * The history fills the list, and a decoder enters it with remaps_first_from().
 */
#pragma once

#include "input/recording.h"
#include "process/layout.h"

struct remap {
	/* Its place in the sideband. */
	moment_t record;
	/* -1 for the kernel's code. */
	int32_t pid;
	uint64_t start, end;
};

/* A zeroed one is empty. */
struct remaps {
	/* By rising record. */
	VECTOR(struct remap) all;
	/* Which images were mapped as code, and how far from their offsets. */
	struct table executable;
	bool trace_has_started;
};

/* Notes the code that a mapping is about to cover in a layout. False when memory runs out. */
MUST_CHECK bool remaps_note(struct remaps *remaps, const struct layouts *layouts, layout_t layout,
			    const struct mapping *mapping, bool is_code, struct remap at);

/* What was replaced before the first ITRACE_START is in no trace. */
void remaps_note_trace_start(struct remaps *remaps);

/* The index of the first remap at or after a moment, or the count if there is none. */
size_t remaps_first_from(const struct remaps *remaps, moment_t moment);

void remaps_free(struct remaps *remaps);
