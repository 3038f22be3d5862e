/* Counts a whole recording. It needs no order among the streams, so it reads the flow directly. */
#pragma once

#include "decode/session.h"

struct counts {
	uint64_t instructions;
	/* Taken ones, without the beginnings and ends of the trace. */
	uint64_t branches;
};

struct thread_tally {
	int32_t pid, tid;
	/* The last name that it ran under. */
	const char *comm;
	uint64_t named_at;
	struct counts counts;
};

struct placed_fault {
	enum fault fault;
	int32_t cpu, tid;
	uint64_t ip, file_offset;
	/* If only so many visits to its file are reported: that file's place in the history. */
	uint32_t limit, file;
};

enum {
	TALLY_KEPT_FAULTS = 5
};

struct tally {
	struct counts total;
	uint64_t trace_begins, trace_ends;
	uint64_t trace_bytes;
	/* Both 0 if the trace has no time. */
	uint64_t first_ns, last_ns;
	bool emulated;

	/* Trace that the hardware dropped, and that did not fit the kernel's buffer. */
	uint64_t overflows, truncations;
	/* Sideband records and samples that did not fit. */
	uint64_t lost_records;
	/* Places where trace that we have could not be decoded. */
	uint64_t missing_code, damaged;
	/* Those with a limit, as an earlier shard may have used it up, and the first few others. */
	VECTOR(struct placed_fault) faults;
	size_t unlimited_faults;

	/* Those that ran. */
	VECTOR(struct thread_tally *) threads;
	struct table threads_by_id;
	struct arena arena;
};

/* Shares the pass: it hears each batch, and the empty one that ends a stream. */
struct batch_listener {
	void (*hear)(void *context, const struct batch *batch);
	void *context;
};

/*
 * The tally needs freeing even if this fails, and holds names that live as long as the session.
 * The listener can be NULL.
 */
MUST_CHECK struct hwt_error *tally_session(struct session *session, struct tally *tally,
					   const struct batch_listener *listener);

void tally_free(struct tally *tally);
