/*
 * Ranges of addresses. Sort a vector of structs that begin with a span by span_compare(), and
 * spans_find() then gives the one that holds an address.
 */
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
	vector_count_leading(item_, vector, ((const struct span *)item_)->start <= (address))

/* The last of those, if it holds the address. Else NULL. */
#define spans_find(vector, address)                                                                \
	((__typeof__((vector)->items))span_if_holds((vector)->items, spans_up_to(vector, address), \
						    sizeof(*(vector)->items), address))

static inline void *span_if_holds(void *items, size_t count, size_t size, uint64_t address)
{
	struct span *last = count ? (void *)((char *)items + (count - 1) * size) : NULL;

	return last && address < last->end ? last : NULL;
}
