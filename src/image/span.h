/* Stretches of addresses, and the search in a sorted array of structs that begin with one. */
#pragma once

#include <stdint.h>

#include "base/vector.h"

struct span {
	uint64_t start, end;
};

typedef VECTOR(struct span) spans_t;

static inline int span_compare(const void *left, const void *right)
{
	const struct span *a = left, *b = right;
	return COMPARE(a->start, b->start);
}

/* How many items start at or before the address. */
#define spans_up_to(vector, address)                                                               \
	span_count((vector)->items, (vector)->count, sizeof(*(vector)->items), address)

/* The last of those, if it holds the address. Else NULL. */
#define spans_find(vector, address)                                                                \
	((__typeof__((vector)->items))span_find((vector)->items, (vector)->count,                  \
						sizeof(*(vector)->items), address))

static inline size_t span_count(const void *items, size_t count, size_t size, uint64_t address)
{
	size_t low = 0;

	for (size_t high = count; low < high;) {
		size_t middle = low + (high - low) / 2;
		if (((const struct span *)((const char *)items + middle * size))->start <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static inline void *span_find(void *items, size_t count, size_t size, uint64_t address)
{
	size_t before = span_count(items, count, size, address);
	struct span *last = before ? (void *)((char *)items + (before - 1) * size) : NULL;

	return last && address < last->end ? last : NULL;
}
