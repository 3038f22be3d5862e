/*
 * Writes a perf.data that stock perf reads: a file, a folder or, to a stream, the pipe format. Open
 * it with its events, add records and trace in the order of the file, and then finish it.
 *
 * Adding to it cannot fail. At the first error, such as a full disk, the writer stops and ignores
 * the rest, and perf_writer_finish() still makes a valid file of what came before. For that the
 * process must block or ignore SIGXFSZ and SIGPIPE.
 *
 * Until it is finished, a recording is NAME.partial, and can be decoded as far as it was flushed.
 */
#pragma once

#include <linux/perf_event.h>

#include "base/build_id.h"
#include "base/error.h"
#include "base/reader.h"
#include "base/text.h"
#include "base/timebase.h"
#include "writer/binary_cache.h"

struct recording;

/* One opening of an event. It is laid out as an entry of ID_INDEX. */
struct written_id {
	uint64_t id;
	/* The ring that it writes to, and its CPU and thread, or -1. */
	int64_t ring, cpu, tid;
};

struct written_event {
	struct perf_event_attr attr;
	const char *name;
	const struct written_id *ids;
	size_t id_count;
	/* So many of the events that follow are in its group. */
	size_t members;
};

/* What the pointers lead to must outlive the writer. */
struct perf_writer_options {
	const char *path;
	bool keep_old;
	/* Makes `path` a folder, with a kcore_dir for the caller to fill. */
	bool with_kcore;
	/* zstd's level, or 0 for none. */
	int compression;
	const struct written_event *events;
	size_t event_count;
	/* The formats of the tracepoints among them. */
	struct bytes tracing_data;
	/* NULL for those of this machine. */
	const char *architecture, *cpu_description, *cpu_id;
	/* How many CPUs the records speak of, if that is not told by this machine or the rings. */
	uint32_t cpu_count;
	/* Each can be NULL. */
	const char *command_line, *build_id_directory;
	/* The traced processes run on meanwhile, so large binaries are cached in the background. */
	bool must_not_wait;
	/* If the file is made from a recording: its build ids and host replace this machine's. */
	const struct recording *source;
};

/* The contents of one AUXTRACE record. */
struct written_trace {
	/* The second is for a ring that has wrapped. Zeros pad the whole to a multiple of 8. */
	struct bytes pieces[2];
	/* How many bytes had gone through the ring before these. */
	uint64_t offset;
	/* A reading of the trace's counter from soon after. */
	uint64_t reference;
	int32_t ring, cpu, tid;
};

struct perf_writer;

MUST_CHECK struct hwt_error *perf_writer_open(const struct perf_writer_options *options,
					      struct perf_writer **writer);

/*
 * One whole record of the kernel's, or one of the tool's that has nothing behind it. The file of a
 * mapping is opened and cached before this returns.
 */
void perf_writer_record(struct perf_writer *writer, struct bytes record);

/* A buffer to which the caller appends one record, which is neither looked at nor compressed. */
struct text *perf_writer_next_record(struct perf_writer *writer);

/* It must come before AUXTRACE_INFO. */
void perf_writer_time_conv(struct perf_writer *writer, const struct timebase *timebase);

/* `type` is perf's number for the protocol, and `body` is the rest of the record. */
void perf_writer_auxtrace_info(struct perf_writer *writer, uint32_t type, const struct text *body);

void perf_writer_auxtrace(struct perf_writer *writer, const struct written_trace *trace);

/* Promises that no later record is older than any from before the previous round's end. */
void perf_writer_finish_round(struct perf_writer *writer);

/* Puts all that has been added where it outlives us. A recorder calls it about once a second. */
void perf_writer_flush(struct perf_writer *writer);

/* The ids of user binaries are noted as their mappings pass. Those of the kernel's are not. */
void perf_writer_kernel_binary(struct perf_writer *writer, const char *name,
			       const struct build_id *id);

/* An emulator's vDSO, which is not this machine's. It must come before its mapping. */
void perf_writer_vdso(struct perf_writer *writer, struct bytes contents);

/* Where kcore_dir is until the writer finishes. NULL without `with_kcore`. */
const char *perf_writer_kcore_directory(const struct perf_writer *writer);

/* The bytes so far, without records that wait to be compressed. */
uint64_t perf_writer_size(const struct perf_writer *writer);

bool perf_writer_has_stopped(const struct perf_writer *writer);

struct perf_writer_totals {
	uint64_t file_bytes, trace_bytes;
	/* Why the writer stopped, or NULL. It is the caller's to free. */
	struct hwt_error *cut_short;
	struct unverified_files unverified;
};

/* Ends the file and gives it its name. After an error there is no file. */
MUST_CHECK struct hwt_error *perf_writer_finish(struct perf_writer *writer,
						struct perf_writer_totals *totals);

/* The same, but it is an error too if the writer has stopped. */
MUST_CHECK struct hwt_error *perf_writer_finish_whole(struct perf_writer *writer);

/* Leaves nothing behind of a file that was not finished. Takes NULL too. */
void perf_writer_free(struct perf_writer *writer);
