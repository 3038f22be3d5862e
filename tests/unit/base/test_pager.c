/*
 * Anonymous memory stands in for a file here. It reads as zeros once it has been given back, which
 * shows exactly which pages were.
 */
#include <sys/mman.h>

#include "base/pager.h"
#include "unit.h"

#define REGION ((size_t)1 << PAGER_REGION_BITS)

struct fixture {
	struct pager *pager;
	uint8_t *mapped, *start;
	size_t mapped_size;
};

/* `start` is aligned to a region, and has `regions` of them after it. */
static struct fixture set_up(size_t regions)
{
	struct fixture f = {.pager = pager_new(), .mapped_size = (regions + 1) * REGION};

	f.mapped = mmap(NULL, f.mapped_size, PROT_READ | PROT_WRITE,
			MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	CHECK(f.pager && f.mapped != MAP_FAILED);
	f.start = f.mapped + -(uintptr_t)f.mapped % REGION;
	return f;
}

static void tear_down(struct fixture *f)
{
	pager_free(f->pager);
	munmap(f->mapped, f->mapped_size);
}

static void visit(struct fixture *f, size_t first_region, size_t count)
{
	for (size_t i = first_region; i < first_region + count; i++) {
		pager_note(f->pager, &f->start[i * REGION]);
		f->start[i * REGION] = 1;
	}
}

static size_t count_resident(const struct fixture *f, size_t first_region, size_t count)
{
	size_t resident = 0;

	for (size_t i = first_region; i < first_region + count; i++)
		resident += f->start[i * REGION];
	return resident;
}

TEST(regions_are_given_back_only_when_there_are_too_many)
{
	struct fixture f = set_up(PAGER_REGIONS + 1);

	CHECK(pager_add(f.pager, (struct bytes){f.start, (PAGER_REGIONS + 1) * REGION}));
	visit(&f, 0, PAGER_REGIONS);
	visit(&f, 0, PAGER_REGIONS);
	CHECK_EQUAL(count_resident(&f, 0, PAGER_REGIONS), PAGER_REGIONS);
	visit(&f, PAGER_REGIONS, 1);
	CHECK_EQUAL(count_resident(&f, 0, PAGER_REGIONS), 0);
	tear_down(&f);
}

TEST(a_region_that_was_given_back_counts_again)
{
	struct fixture f = set_up(PAGER_REGIONS + 1);

	CHECK(pager_add(f.pager, (struct bytes){f.start, (PAGER_REGIONS + 1) * REGION}));
	for (int pass = 0; pass < 3; pass++) {
		visit(&f, 0, PAGER_REGIONS + 1);
		CHECK(count_resident(&f, 0, PAGER_REGIONS + 1) <= PAGER_REGIONS);
	}
	tear_down(&f);
}

TEST(memory_outside_its_files_neither_counts_nor_is_given_back)
{
	const size_t half = PAGER_REGIONS + 1;
	struct fixture f = set_up(2 * half);

	CHECK(pager_add(f.pager, (struct bytes){f.start, half * REGION}));
	visit(&f, 0, 1);
	visit(&f, half, half);
	CHECK_EQUAL(count_resident(&f, 0, 1), 1);
	visit(&f, 0, half);
	CHECK_EQUAL(count_resident(&f, 0, 1), 0);
	CHECK_EQUAL(count_resident(&f, half, half), half);
	tear_down(&f);
}

/* A file of this size is not swept as a whole, but region by region. */
TEST(a_neighbour_in_the_same_region_as_a_large_file_is_kept)
{
	struct fixture f = set_up(1024);

	CHECK(pager_add(f.pager, (struct bytes){f.start + REGION / 2, 1023 * REGION}));
	f.start[REGION / 2] = 1;
	visit(&f, 0, PAGER_REGIONS + 1);
	CHECK_EQUAL(f.start[0], 1);
	CHECK_EQUAL(f.start[REGION / 2], 0);
	CHECK_EQUAL(count_resident(&f, 1, PAGER_REGIONS - 1), 0);
	tear_down(&f);
}

static const char pattern[] = "0123456789abcdef0123456789ABCDEF0123456789abcdef0123456789ABCDEF";

static const uint8_t *find_pattern(struct bytes bytes)
{
	return memmem(bytes.data, bytes.size, pattern, 64);
}

TEST(a_search_finds_a_pattern_wherever_it_is_split)
{
	struct fixture f = set_up(1);
	struct bytes all = {f.start, PAGER_STRIDE + 128};

	CHECK(!pager_search(f.pager, all, find_pattern));
	CHECK(!pager_search(f.pager, (struct bytes){f.start, 0}, find_pattern));
	for (size_t place = PAGER_STRIDE - 65; place <= all.size - 64; place++) {
		memcpy(f.start + place, pattern, 64);
		CHECK(pager_search(f.pager, all, find_pattern) == f.start + place);
		memset(f.start + place, 0, 64);
	}
	tear_down(&f);
}
