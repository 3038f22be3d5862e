#include "perf/script/text_cache.h"

#include <string.h>

enum {
	FIRST_CAPACITY = TUNED(1024, 4)
};

struct keyed_text {
	struct text_key key;
	size_t size;
	char data[];
};

struct text_index {
	/* The smaller one that it has replaced, in which another thread may still be looking. */
	struct text_index *previous;
	size_t capacity;
	_Atomic(struct keyed_text *) texts[];
};

void text_cache_free(struct text_cache *cache)
{
	for (struct text_index *index = cache->index, *previous; index; index = previous) {
		previous = index->previous;
		free(index);
	}
	vector_free(&cache->blocks);
	vector_free(&cache->call_names);
	arena_free(&cache->arena);
	pthread_mutex_destroy(&cache->lock);
}

/* With the lock held. */
static struct cached_text publish(struct text_slot *slot, struct cached_text text)
{
	if (text.data && !text_slot_get(slot).data) {
		slot->size = text.size;
		atomic_store_explicit(&slot->data, text.data, memory_order_release);
	}
	return text_slot_get(slot);
}

struct cached_text text_cache_fill(struct text_cache *cache, struct text_slot *slot,
				   struct cached_text text, size_t readable)
{
	pthread_mutex_lock(&cache->lock);
	char *copy = text_slot_get(slot).data ? NULL : arena_alloc(&cache->arena, readable);
	if (copy && text.size)
		memcpy(copy, text.data, text.size);
	text = publish(slot, (struct cached_text){copy, text.size});
	pthread_mutex_unlock(&cache->lock);
	return text;
}

struct cached_text text_cache_point(struct text_cache *cache, struct text_slot *slot,
				    struct cached_text text)
{
	pthread_mutex_lock(&cache->lock);
	text = publish(slot, text);
	pthread_mutex_unlock(&cache->lock);
	return text;
}

/* The text that has the key, or NULL. `*place` is where it is, or where it belongs. */
static inline struct keyed_text *probe(const struct text_index *index, struct text_key key,
				       size_t *place)
{
	uint64_t hash = (key.address * 0x9e3779b97f4a7c15) ^ key.variant;
	hash = (hash ^ (hash >> 32)) * 0xd6e8feb86659fd93;

	for (size_t i = hash >> 32;; i++) {
		*place = i & (index->capacity - 1);
		struct keyed_text *text =
			atomic_load_explicit(&index->texts[*place], memory_order_acquire);
		if (!text || (text->key.address == key.address && text->key.variant == key.variant))
			return text;
	}
}

struct cached_text text_cache_find(const struct text_cache *cache, struct text_key key)
{
	const struct text_index *index = atomic_load_explicit(&cache->index, memory_order_acquire);
	size_t place;
	const struct keyed_text *text = index ? probe(index, key, &place) : NULL;

	return text ? (struct cached_text){text->data, text->size} : (struct cached_text){0};
}

static void insert(struct text_index *index, struct keyed_text *text)
{
	size_t place;

	probe(index, text->key, &place);
	atomic_store_explicit(&index->texts[place], text, memory_order_release);
}

/* The index stays half empty, as each entry that a search passes is a miss of the CPU's cache. */
static bool make_room(struct text_cache *cache)
{
	struct text_index *old = cache->index;
	if (old && cache->key_count < old->capacity / 2)
		return true;

	size_t capacity = old ? 2 * old->capacity : FIRST_CAPACITY;
	struct text_index *index = calloc(1, sizeof(*index) + capacity * sizeof(index->texts[0]));
	if (!index)
		return false;

	index->previous = old;
	index->capacity = capacity;
	for (size_t i = 0; old && i < old->capacity; i++)
		if (old->texts[i])
			insert(index, old->texts[i]);
	atomic_store_explicit(&cache->index, index, memory_order_release);
	return true;
}

/* With the lock held. */
static struct cached_text add_new(struct text_cache *cache, struct text_key key,
				  struct cached_text text)
{
	struct keyed_text *copy =
		make_room(cache) ? arena_alloc(&cache->arena, sizeof(*copy) + text.size) : NULL;
	if (!copy)
		return (struct cached_text){0};

	copy->key = key;
	copy->size = text.size;
	if (text.size)
		memcpy(copy->data, text.data, text.size);
	insert(cache->index, copy);
	cache->key_count++;
	return (struct cached_text){copy->data, copy->size};
}

struct cached_text text_cache_add(struct text_cache *cache, struct text_key key,
				  struct cached_text text)
{
	pthread_mutex_lock(&cache->lock);
	struct cached_text kept = text_cache_find(cache, key);
	if (!kept.data)
		kept = add_new(cache, key, text);
	pthread_mutex_unlock(&cache->lock);
	return kept;
}
