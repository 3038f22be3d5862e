/*
 * Sorts the trace bytes of a perf.data into one queue for each of the kernel's rings. The loader
 * adds the buffers, and decoders later ask which queue an AUX record is about.
 */
#pragma once

#include "input/perf/walk.h"

struct auxtrace_record {
	/* As the record claims. The payload is shorter in a file that is cut. */
	uint64_t size;
	uint64_t ring_offset, reference;
	uint32_t ring;
	int32_t tid, cpu;
};

/* False if the record is malformed. */
MUST_CHECK bool auxtrace_parse(struct bytes bytes, struct auxtrace_record *auxtrace);

MUST_CHECK struct hwt_error *perf_queues_add_auxtrace(struct recording *recording,
						      const struct file_record *record);

/* Adds the AUX samples and orders the queues. The sideband and the timebase must be ready. */
MUST_CHECK struct hwt_error *perf_queues_finish(struct recording *recording);

/* The queue that an AUX record tells of. NULL if its ring has no bytes, or is unknown. */
const struct trace_queue *perf_queue_of_aux(const struct recording *recording,
					    const struct record *aux);

/* Whether an AUX record announces bytes that the file ought to have, and has not. */
bool perf_queues_lack(const struct recording *recording, const struct record *aux);

/*
 * The flags of an AUX record that tell of something new. While a ring stays full, each try to start
 * its trace adds an empty record that says so again. `standing` is the ring's own, and starts as 0.
 */
static inline uint64_t perf_aux_news(uint64_t *standing, uint64_t size, uint64_t flags)
{
	uint64_t known = size ? 0 : *standing;

	*standing = known | flags;
	return flags & ~known;
}

/* Whether the record at that place is such an empty one, whose loss has been told of already. */
bool perf_aux_is_repeat(const struct recording *recording, moment_t index);
