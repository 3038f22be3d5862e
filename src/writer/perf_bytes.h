/*
 * Appends the elements of a perf.data to a buffer, in this machine's byte order. A record is
 * put_record_header() and then its fields. Check the buffer's `failed` once, at the end.
 */
#pragma once

#include <linux/perf_event.h>

#include "base/text.h"

static inline void put_u32(struct text *out, uint32_t value)
{
	text_append(out, (const char *)&value, sizeof(value));
}

static inline void put_u64(struct text *out, uint64_t value)
{
	text_append(out, (const char *)&value, sizeof(value));
}

static inline void put_bytes(struct text *out, const void *data, size_t size)
{
	if (size)
		text_append(out, data, size);
}

static inline size_t padded_size(size_t size)
{
	return (size + 7) & ~(size_t)7;
}

/* The bytes, then zeros up to a multiple of 8. */
static inline void put_padded(struct text *out, const void *data, size_t size)
{
	put_bytes(out, data, size);
	put_bytes(out, &(uint64_t){0}, padded_size(size) - size);
}

static inline void put_record_header(struct text *out, uint32_t type, uint16_t misc,
				     size_t body_size)
{
	struct perf_event_header header = {type, misc, (uint16_t)(sizeof(header) + body_size)};
	put_bytes(out, &header, sizeof(header));
}

static inline bool fits_a_record(size_t body_size)
{
	return body_size <= UINT16_MAX - sizeof(struct perf_event_header);
}
