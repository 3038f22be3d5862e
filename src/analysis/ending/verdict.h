/*
 * Which process's end is the one to tell of, how it ended, and in which thread. The recorder's word
 * counts first. Without it, the verdict rests on each thread's last departure and on the sideband.
 */
#pragma once

#include "analysis/ending/departures.h"

enum outcome {
	/* The process ended, and the trace does not tell how. */
	OUTCOME_UNKNOWN,
	OUTCOME_EXITED,
	OUTCOME_KILLED,
	/* The recording ends first. */
	OUTCOME_RUNNING,
	/* These two are for a bare trace. */
	OUTCOME_FAULT,
	OUTCOME_NO_FAULT,
};

/* What the choice of the thread rests on. */
enum basis {
	/* No thread is to blame, so it is the main one, or the one that ran last. */
	BASIS_NONE,
	BASIS_RECORDER,
	BASIS_TRACE,
	/* Several were stopped alike, and the context switches tell which was first. */
	BASIS_SWITCHES,
	/* Several were stopped alike, and nothing tells them apart. */
	BASIS_GUESS,
	/* The user has left out the others. */
	BASIS_SELECTION,
};

struct verdict {
	/* Its pid, and the thread's id and name. */
	struct task task;
	/* The main thread's. NULL for a bare trace. */
	const char *process_name;
	enum outcome outcome;
	/* NULL if the recorder has stored none. */
	const struct process_end *stored;
	bool is_command, has_crashed;

	enum basis basis;
	/* NULL if the trace has none of that thread. Then so is `departure`. */
	const struct thread_departures *thread;
	const struct departure *departure;
	/* The thread is known to have run on after its trace stopped. */
	bool ends_early;
	/* How many of the process's threads the trace has. */
	size_t threads;
};

typedef VECTOR(struct verdict) verdict_list;

/* The one to tell of comes first. The command's follows, and those of all that were killed. */
MUST_CHECK struct hwt_error *verdicts_reach(verdict_list *verdicts, const struct session *session,
					    const struct departures *departures);
