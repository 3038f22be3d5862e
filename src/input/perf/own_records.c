#include "input/perf/own_records.h"

#include <inttypes.h>

#include "input/opening.h"

static bool read_waits(struct emulation_log *log, struct reader body)
{
	log->is_kept = true;
	while (body.left >= 3 * sizeof(uint64_t)) {
		struct hidden_wait wait = {.time = read_u64(&body)};
		wait.ns = read_u64(&body);
		wait.tid = (int32_t)read_u64(&body);
		if (!vector_push(&log->waits, wait))
			return false;
	}
	return true;
}

static bool read_clocks(struct emulation_log *log, struct reader body)
{
	log->is_kept = true;
	while (body.left >= 2 * sizeof(uint64_t)) {
		struct clock_pair pair = {.real = read_u64(&body)};
		pair.time = read_u64(&body);
		if (!vector_push(&log->clocks, pair))
			return false;
	}
	return true;
}

static struct hwt_error *read_untraced(struct recording *recording, struct reader body)
{
	enum {
		MOST_WARNINGS = 3
	};
	return recording->untraced++ < MOST_WARNINGS
		       ? opening_warn(recording, "not traced: %s", read_string(&body))
		       : NULL;
}

struct hwt_error *own_record_read(struct recording *recording, struct reader body)
{
	if (read_u64(&body) != OWN_RECORD_TYPE)
		return NULL;
	read_u64(&body);

	uint32_t version = read_u32(&body), kind = read_u32(&body);
	switch (version == OWN_RECORD_VERSION ? kind : 0) {
	case OWN_RECORD_UNTRACED:
		return read_untraced(recording, body);
	case OWN_RECORD_WAITS:
		return read_waits(&recording->emulation_log, body) ? NULL : error_no_memory();
	case OWN_RECORD_CLOCKS:
		return read_clocks(&recording->emulation_log, body) ? NULL : error_no_memory();
	default:
		return opening_warn(recording,
				    "skipped a record of a later hwtrace (version %" PRIu32
				    ", kind %" PRIu32 ")",
				    version, kind);
	}
}
