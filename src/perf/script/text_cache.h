/*
 * Parts of lines that are formatted once and copied many times, by any thread. A look-up takes no
 * lock. A thread that misses formats the text by itself and then adds it, and if another was
 * quicker, gets that one's. Texts never move or change.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "base/memory.h"
#include "base/vector.h"

/* `data` is NULL if there is none. */
struct cached_text {
	const char *data;
	size_t size;
};

/* The place for one text. A zeroed one is empty. */
struct text_slot {
	_Atomic(const char *) data;
	size_t size;
};

struct block_texts {
	/* As the source of a branch, and as its target. */
	struct text_slot from, to;
};

typedef VECTOR(struct block_texts) block_texts_t;

struct text_key {
	uint64_t address, variant;
};

struct text_cache {
	/* By block id: the halves of a branch's line, and the names that callindent shows. */
	block_texts_t blocks, call_names;
	/* A hash table of the texts that have a key. */
	_Atomic(struct text_index *) index;

	/* Guards all that is added. */
	pthread_mutex_t lock;
	struct arena arena;
	size_t key_count;
};

#define TEXT_CACHE_EMPTY ((struct text_cache){.lock = PTHREAD_MUTEX_INITIALIZER})

void text_cache_free(struct text_cache *cache);

static inline struct cached_text text_slot_get(const struct text_slot *slot)
{
	const char *data = atomic_load_explicit(&slot->data, memory_order_acquire);
	return (struct cached_text){data, data ? slot->size : 0};
}

/* Its copy of the text can be read up to `readable` bytes. None when memory runs out. */
struct cached_text text_cache_fill(struct text_cache *cache, struct text_slot *slot,
				   struct cached_text text, size_t readable);
/* Fills the slot with text that outlives the cache, and so needs no copy. */
struct cached_text text_cache_point(struct text_cache *cache, struct text_slot *slot,
				    struct cached_text text);

struct cached_text text_cache_find(const struct text_cache *cache, struct text_key key);
/* None when memory runs out. */
struct cached_text text_cache_add(struct text_cache *cache, struct text_key key,
				  struct cached_text text);
