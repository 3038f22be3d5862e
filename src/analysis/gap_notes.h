/* Gaps in words. They hold nothing of their recording, so those of many add up. */
#pragma once

#include "base/build_id.h"
#include "decode/gaps.h"

/* Notes with the same name, build id and state are one. */
struct gap_note {
	/* NULL for addresses at which nothing was mapped. */
	const char *name;
	struct build_id build_id;
	/* With the places that are worth naming. */
	struct image_report report;
	const char *remedy;
	/* As in struct code_gap. A shard can begin in the time of a visit that is not its own. */
	uint64_t visits, ns, lowest_ip, highest_ip;
};

struct absent_file {
	const char *name;
	struct build_id build_id;
};

/* A zeroed one is empty. */
struct gap_notes {
	struct gap_counts counts;
	VECTOR(struct gap_note *) code;
	/* As in struct gaps. */
	VECTOR(struct absent_file) absent;
	/* The notes, and the names of the files that have been listed or entered. */
	struct table by_digest, listed, entered;
	struct arena arena;
};

/* These copy what they keep, and give false when memory runs out. */
MUST_CHECK bool gap_notes_put(struct gap_notes *notes, const struct gap_note *note);
MUST_CHECK bool gap_notes_put_absent(struct gap_notes *notes, struct absent_file file);
MUST_CHECK bool gap_notes_add(struct gap_notes *sum, const struct gap_notes *more);
MUST_CHECK bool gap_notes_take(struct gap_notes *notes, const struct gaps *gaps);

/* Puts the costliest code first, and strikes what was entered off the absent files. */
void gap_notes_settle(struct gap_notes *notes);

void gap_notes_free(struct gap_notes *notes);
