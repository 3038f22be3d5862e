/*
 * The clock never goes back, so one damaged packet that throws it ahead would stop it for good.
 * Before it leaps, the time at the next PSB is looked up: no true reading lies beyond that.
 */
#pragma once

#include "protocol/pt/cursor.h"

/* Only a cache. A zeroed one is empty. */
struct pt_tsc_check {
	/* The stream's offset up to which `tsc` is the next PSB's. */
	uint64_t until;
	/* 0 if there is none. */
	uint64_t tsc;
};

/*
 * The time at the next PSB, if that follows on from `now` and is before `leap`, which must then be
 * false. Otherwise 0. `now` is 0 at the start of a stream.
 */
uint64_t pt_tsc_check_refute(struct pt_tsc_check *tsc_check, const struct pt_cursor *cursor,
			     uint64_t now, uint64_t leap);
