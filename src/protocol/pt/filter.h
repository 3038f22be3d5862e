/*
 * The address filters that a trace was recorded with. Some CPUs leave the address out when a
 * direct branch leaves a filter's range, and then only the ranges tell which branch it was.
 */
#pragma once

#include "base/vector.h"
#include "image/image.h"

struct pt_filter {
	/* An offset in the file, or an address if there is no file. */
	uint64_t start, size;
	char *file;
	/* Tracing stops inside the range, rather than outside it. */
	bool stops;
};

typedef VECTOR(struct pt_filter) pt_filters_t;

/* `text` is as the kernel takes it, such as "filter 0x1000/0x20@/bin/ls,stop 0x2000/0x8". */
MUST_CHECK struct hwt_error *pt_filters_parse(const char *text, pt_filters_t *filters);

void pt_filters_free(pt_filters_t *filters);

/* `mapping` is NULL for an address of the kernel, or of a bare trace. */
bool pt_filters_exclude(const pt_filters_t *filters, const struct mapping *mapping,
			uint64_t address);
