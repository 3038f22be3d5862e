/* The files, symbols and addresses whose samples the user wants to see. */
#pragma once

#include "decode/selection.h"

/* An empty list takes everything. */
struct place_filter {
	name_list files;
	/* Names, and addresses in hexadecimal. */
	name_list symbols;
	/* How many bytes each of those addresses stands for. */
	uint32_t address_range;
};

static inline bool place_filter_takes_all(const struct place_filter *filter)
{
	return !filter->files.count && !filter->symbols.count;
}

/* `mapping` is NULL where nothing is mapped. */
bool place_filter_takes(const struct place_filter *filter, const struct mapping *mapping,
			uint64_t address);

void place_filter_free(struct place_filter *filter);
