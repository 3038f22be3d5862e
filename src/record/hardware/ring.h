/*
 * The memory that an event shares with the kernel: a control page, a ring of records and, for a
 * trace event, the AUX ring. The kernel moves the heads, and we move the tails. Each time that
 * the recorder wakes, it copies a ring's records, and takes and then releases its trace.
 */
#pragma once

#include "record/hardware/census.h"
#include "record/hardware/plan.h"
#include "writer/perf_writer.h"

struct ring {
	/* As AUXTRACE records name it. A CPU's ring has the first thread that it traces, or -1. */
	int32_t index, cpu, tid;
	const struct recording_ops *ops;
	struct perf_event_mmap_page *control;
	uint8_t *data, *aux;
	uint64_t data_size, aux_size;
	/* How far the trace has been taken. It never wraps. */
	uint64_t position;
	/* With `head_wraps`: a hash of the bytes before `position`, at the last snapshot. */
	uint64_t fingerprint;
	/* The kernel has refused it for a reason that a smaller one may not meet. */
	bool is_too_large;
};

struct ring_losses {
	uint64_t truncations, lost_records;
};

/* The ring needs unmapping even if this fails. */
MUST_CHECK struct hwt_error *ring_map(struct ring *ring, int fd, const struct record_plan *plan,
				      bool with_aux);

void ring_unmap(struct ring *ring);

/* False if the kernel does not tell how the hardware's counter converts to its clock. */
bool ring_timebase(const struct ring *ring, struct timebase *timebase);

/* Copies the new records, adds up the losses that they report, and frees their room. */
void ring_copy_records(struct ring *ring, struct perf_writer *writer, struct ring_losses *losses,
		       struct census *census);

/* The trace that is new. It stays in place until ring_release_trace(). */
struct written_trace ring_take_trace(struct ring *ring);

void ring_release_trace(struct ring *ring);

/* The newest of what an overwriting ring has gained. Its events must be disabled. */
struct written_trace ring_take_snapshot(struct ring *ring, const struct record_plan *plan);
