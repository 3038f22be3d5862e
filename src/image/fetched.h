/* Code that the library's user hands over on demand, a page at a time. */
#pragma once

#include "base/arena.h"
#include "base/table.h"
#include "input/recording.h"

/* Zeroed but for its reader, it is ready. */
struct fetched_code {
	struct code_reader reader;
	/* Of struct bytes, by the address that was asked for. */
	struct table pieces;
	struct arena arena;
};

/* The code from an address on, to the end of its page at most. Empty if there is none. */
struct bytes fetched_code_at(struct fetched_code *code, uint64_t address);

void fetched_code_free(struct fetched_code *code);
