/*
 * The gaps for which perf has no error. They make no line of `script`, so that its text stays
 * perf's, but the summary, --strict and all counts have them. A new kind needs a value here, a row
 * in loss.c and one in the table of docs/finding-code.md.
 */
#pragma once

enum loss {
	/* A stretch of trace that has no sync point, so that none of it can be read. */
	LOSS_UNSYNCED,
	/* A program or a thread that the recorder knows to have run untraced. */
	LOSS_UNTRACED,
	/* AUX records with the flags COLLISION and PARTIAL. */
	LOSS_COLLISION,
	LOSS_PARTIAL,
	/* An AUX record whose bytes are not in the file. */
	LOSS_UNSAVED,
	/* What LOST_SAMPLES records count, and THROTTLE records. */
	LOSS_SAMPLES,
	LOSS_THROTTLE,
	/* A CoreSight fragment from a trace unit that the recording does not describe. */
	LOSS_UNKNOWN_SOURCE,
	/* Code ran, and the trace does not tell by which path. */
	LOSS_UNFOLLOWED,
	/* A timestamp that a later one refutes. */
	LOSS_BAD_TIME,
	/* The path is decoded, but with neither time nor ids it can have the wrong thread. */
	LOSS_UNSURE_THREAD,
	/* It is decoded with the later of two pieces of code, and can have run the earlier. */
	LOSS_UNSURE_CODE,
	LOSS_KINDS,
};

struct loss_words {
	/* In JSON, and so in counts files. */
	const char *key;
	/* What is counted, and what may help. */
	const char *name, *advice;
};

const struct loss_words *loss_words(enum loss loss);
