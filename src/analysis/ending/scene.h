/*
 * How things stood at one departure: the stack, and the calls and instructions that led there.
 * scene_record() goes through the trace once more, and looks closely only at the end of one thread.
 */
#pragma once

#include "analysis/ending/departures.h"

/* A place in the code. */
struct site {
	const struct function *function;
	/* NULL if nothing is mapped there. */
	const struct mapping *mapping;
	uint64_t address;
	/* If not, only the function is known. */
	bool has_address;
	/* The address is that to which a call returns, so the call is just before it. */
	bool follows_call;
};

struct scene_frame {
	struct site site;
	enum frame_origin origin;
	/* How often the very same frame comes in a row. */
	uint64_t count;
	/* So many frames are left out after this one. */
	uint64_t omitted;
};

/* The innermost first. */
typedef VECTOR(struct scene_frame) scene_stack;

/* A call that has ended stands for those that it made. */
struct scene_call {
	const struct function *function;
	size_t depth;
	bool has_ended;
	/* How often it came in a row. */
	uint64_t count;
};

/* Instructions that ran in a row. */
struct scene_run {
	const struct function *function;
	const struct block *block;
	uint16_t first, end;
};

struct stray_return {
	/* The first frame is at the return itself. It is empty if there was no such return. */
	scene_stack stack;
	/* The target has no function. Its address is unknown if the return itself faulted. */
	struct site target, expected;
	/* From there to the departure. */
	uint64_t instructions_since;
};

/* A zeroed one is empty. */
struct scene {
	scene_stack stack;
	struct stray_return stray;
	/* In the order in which they ran. */
	VECTOR(struct scene_call) calls;
	VECTOR(struct scene_run) runs;
	/* The instruction that was to run after those, if it has an address. */
	struct site next;
	/* They end where a signal's handler broke in, which went on to end the process. */
	bool ends_before_handler;
};

/* `calls` and `departure` are of the first pass. The scene needs freeing even if this fails. */
MUST_CHECK struct hwt_error *scene_record(struct scene *scene, struct calls *calls,
					  struct session *session, const struct call_thread *thread,
					  const struct departure *departure, bool has_crashed);

void scene_free(struct scene *scene);
