/*
 * A trace unit can trace what its core has only begun to execute, and later commit, cancel or
 * correct it. This holds packets back until they are certain.
 */
#pragma once

#include "base/vector.h"
#include "protocol/coresight/packet.h"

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

void speculation_init(struct speculation *speculation, const struct etm_source *source);

/* An exception or a Q has its address by now. False if the packet resolves what is not there. */
bool speculation_add(struct speculation *speculation, const struct etm_packet *packet);

/* Stands for elements that were open when the trace began, of which only the count is known. */
void speculation_add_unseen(struct speculation *speculation, uint32_t count);

/* The next packet that is certain, or NULL. It is valid until the next call of any kind. */
const struct etm_packet *speculation_take(struct speculation *speculation);

/* Drops all that is open. What does not depend on it becomes certain. */
void speculation_discard(struct speculation *speculation);

void speculation_free(struct speculation *speculation);
