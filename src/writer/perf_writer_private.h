/*
 * The writer's state. perf_writer.c keeps it up as records are added, and calls the functions
 * below, of perf_sections.c, to turn it into the file's header and ending.
 */
#pragma once

#include <zstd.h>

#include "base/output_file.h"
#include "base/text.h"
#include "writer/perf_binaries.h"
#include "writer/perf_writer.h"

enum {
	/* So many bytes of records fit one COMPRESSED record even if they do not shrink. */
	COMPRESSED_BATCH_SIZE = 60000,
};

/* With --kcore, perf.data is a folder that holds the file "data" and the folder "kcore_dir". */
struct perf_folder {
	/* Its name until it is finished, NAME.partial. NULL if there is no folder. */
	char *temporary;
	char data[PATH_MAX], kcore[PATH_MAX];
};

struct perf_writer {
	struct perf_writer_options options;
	struct output_file file;
	struct perf_folder folder;
	struct hwt_error *stopped_by;

	/* How much has reached the file, and what is to follow it. */
	uint64_t flushed;
	struct text buffer;
	uint64_t data_start;
	/* Up to here the file system has been told what is coming. */
	uint64_t expected;

	ZSTD_CCtx *compressor;
	struct text batch;
	uint64_t plain_bytes, packed_bytes;

	bool has_trace, round_has_records;
	uint64_t trace_bytes;
	/* Where the AUXTRACE records are. */
	VECTOR(uint64_t) index;
	struct binary_list binaries;
	/* How many of them have had a BUILD_ID record. */
	size_t announced;
};

/* All that precedes the records in a file whose records end at `data_end`, or in a stream. */
void perf_put_file_start(const struct perf_writer *writer, uint64_t data_end, struct text *out);
void perf_put_stream_start(const struct perf_writer *writer, struct text *out);

/*
 * The start of a file that may never get its ending. As in a stream, FEATURE records stand in for
 * that. They lie before the data of the finished file.
 */
void perf_put_unfinished_start(const struct perf_writer *writer, struct text *out);

/* The optional sections, which follow the records. */
void perf_put_file_ending(const struct perf_writer *writer, uint64_t data_end, struct text *out);
