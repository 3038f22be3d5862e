#include "analysis/profile/pairs.h"

#include <stdlib.h>

#include "base/reader.h"

enum {
	FIRST_BITS = 14,
	/* A pair outside its own slot costs a mispredicted branch, so most slots stay free. */
	SLOTS_A_PAIR = 3,
};

/* The step's own bit says nothing of the block that it leads to. Set, it keeps a key from 0. */
static inline uint64_t key_of(step_t step_to_block, uint32_t number)
{
	return (uint64_t)number << 32 | step_to_block | 1;
}

static inline size_t home_of(uint64_t key, unsigned shift)
{
	return key * 0x9e3779b97f4a7c15 >> shift;
}

static bool allocate(struct pairs *pairs, unsigned bits)
{
	*pairs = (struct pairs){.capacity = (size_t)1 << bits, .shift = 64 - bits};
	pairs->slots = calloc(pairs->capacity, sizeof(*pairs->slots));
	return pairs->slots;
}

bool pairs_init(struct pairs *pairs)
{
	return allocate(pairs, FIRST_BITS);
}

/* Where the key is, or belongs. */
static struct pair *find_slot(const struct pairs *pairs, uint64_t key)
{
	size_t index = home_of(key, pairs->shift);

	while (pairs->slots[index].key && pairs->slots[index].key != key)
		index = (index + 1) & (pairs->capacity - 1);
	return &pairs->slots[index];
}

static void grow(struct pairs *pairs)
{
	struct pairs larger;

	if (!allocate(&larger, 64 - pairs->shift + 1)) {
		pairs->out_of_memory = true;
		return;
	}
	pairs_for_each(pair, pairs)
		*find_slot(&larger, pair->key) = *pair;
	larger.used = pairs->used;
	free(pairs->slots);
	*pairs = larger;
}

static __attribute__((noinline)) void add_key(struct pairs *pairs, uint64_t key)
{
	if (pairs->out_of_memory)
		return;

	struct pair *home = &pairs->slots[home_of(key, pairs->shift)];
	struct pair *slot = find_slot(pairs, key);
	struct pair counted = {key, slot->count + 1};

	/* The busier pair gets the slot. No free one lies between, so the other is still found. */
	if (counted.count > home->count) {
		*slot = *home;
		slot = home;
	}
	*slot = counted;
	if (counted.count == 1 && ++pairs->used * SLOTS_A_PAIR > pairs->capacity)
		grow(pairs);
}

void pairs_add(struct pairs *pairs, uint32_t block, uint32_t number)
{
	add_key(pairs, key_of(block << 1, number));
}

/* Counts from `step` on, and returns the first whose pair is not in its own slot. */
static const step_t *add_known(const struct pairs *pairs, const step_t *step, const step_t *end)
{
	struct pair *slots = pairs->slots;
	unsigned shift = pairs->shift;

#pragma GCC unroll 4
	for (; step < end; step++) {
		/* As key_of() gives it, in one load. */
		uint64_t key = load_le((const uint8_t *)(step - 1), 2 * sizeof(*step)) | 1;
		struct pair *home = &slots[home_of(key, shift)];
		if (unlikely(home->key != key))
			break;
		home->count++;
	}
	return step;
}

void pairs_add_steps(struct pairs *pairs, uint32_t block, const step_t *steps, size_t count)
{
	if (!count)
		return;

	const step_t *step = steps, *end = steps + count;
	pairs_add(pairs, block, *step);
	while ((step = add_known(pairs, step + 1, end)) < end)
		add_key(pairs, key_of(step[-1], step[0]));
}

void pairs_free(struct pairs *pairs)
{
	free(pairs->slots);
}
