/* What the user asks `record` for, and what came of it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"
#include "record/untraced.h"
#include "writer/unverified_files.h"

/* Each string is the argument of perf's option of that name, or NULL. */
struct record_request {
	const char *event, *filter, *kallsyms;
	const char *output;
	/* Ends in NULL. NULL itself if there is none. */
	char *const *command;
	/* hwtrace's own, for the file's header. */
	const char *command_line;
	const char *pids, *tids, *cpus;
	bool all_cpus, per_thread;
	/* In bytes. 0 for the default. */
	uint64_t data_size, aux_size;
	bool timestamp, kcore;
	/* zstd's level, or 0 for none. */
	int compression;
	bool snapshots;
	/* 0 for all of the ring. */
	uint64_t snapshot_size;
	const char *control;
	/* hwtrace --buildid-dir: where copies of the binaries are kept. */
	const char *build_id_directory;
};

struct record_outcome {
	uint64_t trace_bytes, file_bytes;
	uint64_t snapshots;
	/* Times that the AUX ring was full, and sideband records that did not fit. */
	uint64_t truncations, lost_records;
	struct untraced untraced;
	/* If the command failed: what the emulator lacked, or nothing. */
	char lack[384];
	struct unverified_files unverified;
	/* The command's, as waitpid() gives it. -1 if there was none, or it was still running. */
	int wait_status;
	/* Why the recording stopped early, or NULL. The file is valid all the same. */
	struct hwt_error *cut_short;
};
