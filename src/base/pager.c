#include "base/pager.h"

#include <sys/mman.h>

enum {
	REGION_SIZE = 1 << PAGER_REGION_BITS,
	LONGEST_PATTERN = 64,
	/* A sweep takes time in step with the files' size, so a pass over them has only so many. */
	SWEEPS_A_PASS = 32,
};

struct pager *pager_new(void)
{
	struct pager *pager = calloc(1, sizeof(*pager));
	if (pager)
		pthread_mutex_init(&pager->lock, NULL);
	return pager;
}

bool pager_add(struct pager *pager, struct bytes file)
{
	pager->size += file.size;
	return vector_push(&pager->files, file);
}

void pager_free(struct pager *pager)
{
	if (!pager)
		return;
	pthread_mutex_destroy(&pager->lock);
	vector_free(&pager->files);
	free(pager);
}

static struct bytes part_in_region(struct bytes file, uintptr_t region)
{
	uintptr_t base = (uintptr_t)file.data, from = region << PAGER_REGION_BITS;
	uintptr_t start = MAX(base, from), end = MIN(base + file.size, from + REGION_SIZE);

	return start < end ? (struct bytes){file.data + (start - base), end - start}
			   : (struct bytes){0};
}

/* Only ever for a file's mapping: other memory would lose its contents. */
static void give_back(struct bytes pages)
{
	if (pages.size)
		madvise((void *)pages.data, pages.size, MADV_DONTNEED);
}

/* Now and then a sweep takes what was read without a note, too. */
static void give_all_back(struct pager *pager)
{
	pager->since_sweep += pager->region_count * REGION_SIZE;
	bool sweeps = pager->since_sweep >= pager->size / SWEEPS_A_PASS;

	for (size_t i = 0; i < PAGER_HINTS; i++)
		atomic_store_explicit(&pager->hints[i], 0, memory_order_relaxed);
	vector_for_each(file, &pager->files) {
		if (sweeps)
			give_back(*file);
		for (size_t i = 0; !sweeps && i < pager->region_count; i++)
			give_back(part_in_region(*file, pager->regions[i]));
	}
	pager->region_count = 0;
	if (sweeps)
		pager->since_sweep = 0;
}

static bool is_news(const struct pager *pager, uintptr_t region)
{
	for (size_t i = 0; i < pager->region_count; i++)
		if (pager->regions[i] == region)
			return false;
	vector_for_each(file, &pager->files)
		if (part_in_region(*file, region).size)
			return true;
	return false;
}

void pager_enter(struct pager *pager, uintptr_t region)
{
	pthread_mutex_lock(&pager->lock);
	if (is_news(pager, region)) {
		if (pager->region_count == PAGER_REGIONS)
			give_all_back(pager);
		pager->regions[pager->region_count++] = region;
	}
	atomic_store_explicit(&pager->hints[region % PAGER_HINTS], region, memory_order_relaxed);
	pthread_mutex_unlock(&pager->lock);
}

struct bytes pager_stride(struct pager *pager, struct bytes bytes)
{
	bytes.size = MIN(bytes.size, PAGER_STRIDE);
	if (bytes.size) {
		pager_note(pager, bytes.data);
		pager_note(pager, bytes.data + bytes.size - 1);
	}
	return bytes;
}

const uint8_t *pager_search(struct pager *pager, struct bytes bytes,
			    const uint8_t *(*find)(struct bytes))
{
	for (;;) {
		struct bytes stride = pager_stride(pager, bytes);
		const uint8_t *found = find(stride);
		if (stride.size == bytes.size)
			return found;
		/* The bytes beyond the stride can have a say in where it begins. */
		if (found)
			return find((struct bytes){found, bytes.size - (found - bytes.data)});
		bytes.data += stride.size - LONGEST_PATTERN;
		bytes.size -= stride.size - LONGEST_PATTERN;
	}
}
