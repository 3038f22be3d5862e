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
	LOSS_KINDS,
};

struct loss_words {
	/* In JSON, and so in counts files. */
	const char *key;
	/* What is counted, and what may help. */
	const char *name, *advice;
};

const struct loss_words *loss_words(enum loss loss);
