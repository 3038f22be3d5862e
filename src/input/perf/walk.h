/*
 * Steps through the records of a perf.data in the order of the file, with perf_walk_next(). After
 * damage it finds the next sound record and goes on. One cause of damage has many symptoms, so the
 * loader collects all that was lost, with perf_losses_*(), into a single warning.
 */
#pragma once

#include "input/perf/file.h"
#include "input/recording.h"

struct file_record {
	uint32_t type;
	/* The whole record. */
	struct bytes bytes;
	/* What follows AUXTRACE and TRACING_DATA, outside their size. Less if the file is cut. */
	struct bytes payload;
	/* In the file, or in the part's unpacked bytes if it came out of compressed records. */
	uint64_t offset;
	bool unpacked;
};

enum walk_end {
	WALK_WHOLE,
	/* The last record, or its payload, runs past the end. */
	WALK_CUT,
	/* A header is impossible, and no records can be found after it. */
	WALK_DAMAGED,
};

/* The headers that the walk has got past, though they were damaged. */
struct walk_damage {
	uint64_t places, first_offset, skipped_bytes;
};

struct perf_walk {
	const struct perf_part *part;
	size_t position, unpacked_position;
	size_t compressed_seen;
	bool has_cut_unpacked;
	/* If it is past `position`: where the next run of sound records begins. */
	size_t next_run;
	struct walk_damage damage;
	/* Once the walk is over: how it ended and, unless whole, at which offset of the file. */
	enum walk_end end;
	uint64_t end_offset;
};

static inline struct perf_walk perf_walk_of(const struct perf_part *part)
{
	return (struct perf_walk){.part = part};
}

/* False at the end. A compressed record is followed by the records that it completes. */
bool perf_walk_next(struct perf_walk *walk, struct file_record *record);

static inline bool is_compressed_record(const struct file_record *record)
{
	return !record->unpacked &&
	       (record->type == TOOL_RECORD_COMPRESSED || record->type == TOOL_RECORD_COMPRESSED2);
}

/* Adds a clause to the warning, and marks the recording as partial. */
MUST_CHECK
PRINTF_LIKE(2)
struct hwt_error *perf_losses_add(struct recording *recording, const char *format, ...);

/* The same for all that a walk has met, once it is over. */
MUST_CHECK struct hwt_error *perf_losses_of_walk(struct recording *recording,
						 const struct perf_walk *walk);

/* Gives the warning, if anything was lost. */
MUST_CHECK struct hwt_error *perf_losses_warn(struct recording *recording);
