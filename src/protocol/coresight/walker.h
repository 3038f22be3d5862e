/*
 * Turns one fragment of ETMv4 or ETE into flow. Call etm_walker_start(), and then etm_walk() for
 * each batch. walker.c knows what each packet means, and hands over to fast_path.c while nothing
 * but atoms, their addresses, timestamps and cycle counts come.
 */
#pragma once

#include "protocol/coresight/cursor.h"
#include "protocol/coresight/path.h"

/*
 * A trace unit can trace what its core has only begun to execute, and later commit, cancel or
 * correct it. This holds packets back until they are certain.
 */
struct speculation {
	/* From `first` on they are still held. An atom packet here has one atom. */
	VECTOR(struct etm_packet) held;
	size_t first;
	/* How many of them are elements that need a commit, and how many of those have had one. */
	uint32_t open, committed;
	/* The most that the hardware keeps open. One more commits the oldest. */
	uint32_t depth;
	bool transaction_start_is_element, exception_return_is_element;
	bool out_of_memory;
};

enum {
	/* The hardware's has at most 15 entries. */
	ETM_RETURN_STACK_SIZE = 16
};

/* With it, a return to the address after its call comes without an address packet. */
struct etm_return_stack {
	/* Bit 0 is set for T32. */
	uint64_t addresses[ETM_RETURN_STACK_SIZE];
	unsigned top, count;
	/* A sync has emptied the stack, and kept its top only for the branch under way. */
	bool is_leftover;
};

struct etm_walker {
	struct etm_path *path;
	/* A Trace Info packet has come since the start, or since trace was lost. */
	bool synchronized;
	bool knows_context, is_64_bit;
	bool speculates, uses_return_stack, waits_have_atoms;

	/* The last address packet's, and that address if it came before any context. */
	bool last_was_thumb, address_awaits_context;
	uint64_t early_address;
	/* The place was lost at this block, as its branch was not followed by an address. */
	bool untraced_target;
	const struct block *last_branch;

	/* Where in the stream an A-sync was, until the state after it has been told. Else 0. */
	uint64_t sync_under_way;

	/* Those of the last packet that are still to be used. */
	uint32_t atoms;
	/* An exception or a Q whose address is in the next packet. Else its type is ETM_BAD. */
	struct etm_packet incomplete;
	struct etm_return_stack returns;
	struct speculation speculation;
	struct etm_cursor cursor;
};

/* For the path's current fragment. The walker is zeroed before its first. */
void etm_walker_start(struct etm_walker *walker, struct etm_path *path);

/* Goes on until the batch is full. False at the end of the fragment. */
bool etm_walk(struct etm_walker *walker);

void etm_walker_free(struct etm_walker *walker);

/* Stops before whatever needs care, which can be at once. */
void etm_fast_path(struct etm_walker *walker);

static inline enum isa etm_walker_isa(const struct etm_walker *walker, bool thumb)
{
	return walker->is_64_bit ? ISA_A64 : thumb ? ISA_T32 : ISA_A32;
}
