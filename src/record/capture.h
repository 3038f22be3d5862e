/*
 * What says when a recording traces, saves and ends, on hardware and under emulation alike:
 * --trigger, --during, --delay and --max-size. capture_plan_make() parses those and finds the
 * functions. A recorder then watches the functions in its own way, and keeps a struct capture for
 * the rest.
 */
#pragma once

#include "record/control.h"
#include "record/function_search.h"
#include "record/workload.h"
#include "writer/perf_records.h"

enum watch_role {
	WATCH_TRIGGER,
	WATCH_DURING,
	WATCH_ROLES,
};

/* perf's --delay: MS, -1, or ranges as in 10-20,30-40. A zeroed one is no delay. */
struct delay {
	bool starts_disabled;
	/* When the trace is enabled and disabled in turn, in milliseconds from the start. */
	VECTOR(uint64_t) switches;
};

/* `switches` need freeing even if this fails. */
MUST_CHECK struct hwt_error *delay_parse(const char *text, struct delay *delay);

struct capture_plan {
	/* A role that is not asked for has a function without a name. */
	struct function_spec specs[WATCH_ROLES];
	struct found_function functions[WATCH_ROLES];
	struct delay delay;
};

/* `qemu` is the command's emulator, or NULL. The plan needs freeing even if this fails. */
MUST_CHECK struct hwt_error *capture_plan_make(const struct record_request *request,
					       const char *qemu, struct capture_plan *plan);
void capture_plan_free(struct capture_plan *plan);

/* "--trigger" or "--during". */
const char *watch_role_option(enum watch_role role);

/* The course of one recording. Fill in the first five members, and call capture_begin(). */
struct capture {
	const struct capture_plan *plan;
	const struct record_request *request;
	struct record_outcome *outcome;
	struct perf_writer *writer;
	/* That of any of the file's events. */
	uint64_t event_id;

	uint64_t began_ms;
	size_t switches_done;
	bool out_of_memory;
};

/* By CLOCK_MONOTONIC. */
uint64_t capture_now_ns(void);

/* The delay counts from now. */
void capture_begin(struct capture *capture);

/* What the delay or the file's size calls for by now: to enable, to disable, to stop, or nothing.
 */
enum control_command capture_next(struct capture *capture);

/* The milliseconds until the delay has something to say, or `most` if that is less. */
int capture_wait_ms(const struct capture *capture, int most);

/* Counts a call of the trigger's function that has been timed. True if it was slow enough. */
bool capture_judge_call(struct capture *capture, uint64_t duration);

/* Whether the trigger has fired as often as was asked. The recording then ends. */
bool capture_is_complete(const struct capture *capture);

/*
 * Stores and announces a trigger whose snapshot has been saved, unless there have been enough. It
 * fills in the function, and rounds the needed size up to one that a ring can have.
 */
void capture_fire(struct capture *capture, struct trigger trigger);

/* The snapshot at exit is taken only if the trigger has saved none. */
static inline bool capture_wants_last_snapshot(const struct capture *capture)
{
	return !capture->outcome->triggers;
}

/* For when the file is whole. If the trigger has ended the recording, it waits for the command. */
void capture_let_run(const struct capture *capture, struct workload *workload);
