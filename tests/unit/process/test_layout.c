#include "process/layout.h"
#include "unit.h"

/* A layout only compares the addresses of images. */
static uint64_t images[2];
#define PROGRAM ((struct image *)&images[0])
#define LIBRARY ((struct image *)&images[1])

static layout_t map(struct layouts *layouts, layout_t layout, uint64_t start, uint64_t end,
		    uint64_t offset, struct image *image)
{
	struct mapping mapping = {.start = start, .end = end, .offset = offset, .image = image};

	CHECK(layout_map(layouts, &layout, mapping));
	return layout;
}

static bool is(const struct mapping *mapping, uint64_t start, uint64_t end, uint64_t offset,
	       const struct image *image)
{
	return mapping && mapping->start == start && mapping->end == end &&
	       mapping->offset == offset && mapping->image == image;
}

TEST(a_mapping_has_its_start_and_not_its_end)
{
	struct layouts all = {0};
	layout_t layout = map(&all, LAYOUT_EMPTY, 100, 200, 7, PROGRAM);

	CHECK(!layout_find(&all, LAYOUT_EMPTY, 100));
	CHECK(!layout_find(&all, layout, 99));
	CHECK(is(layout_find(&all, layout, 100), 100, 200, 7, PROGRAM));
	CHECK(is(layout_find(&all, layout, 199), 100, 200, 7, PROGRAM));
	CHECK(!layout_find(&all, layout, 200));
	layouts_free(&all);
}

TEST(a_mapping_in_the_middle_of_another_splits_it)
{
	struct layouts all = {0};
	layout_t before = map(&all, LAYOUT_EMPTY, 100, 200, 1000, PROGRAM);
	layout_t after = map(&all, before, 120, 130, 0, LIBRARY);

	CHECK(is(layout_find(&all, after, 119), 100, 120, 1000, PROGRAM));
	CHECK(is(layout_find(&all, after, 120), 120, 130, 0, LIBRARY));
	CHECK(is(layout_find(&all, after, 130), 130, 200, 1030, PROGRAM));
	CHECK(is(layout_find(&all, before, 120), 100, 200, 1000, PROGRAM));
	layouts_free(&all);
}

TEST(a_mapping_without_an_image_leaves_a_hole)
{
	struct layouts all = {0};
	layout_t layout = map(&all, LAYOUT_EMPTY, 100, 200, 0, PROGRAM);

	layout = map(&all, layout, 120, 130, 0, NULL);
	CHECK(!layout_find(&all, layout, 120));
	CHECK(is(layout_find_from(&all, layout, 119), 100, 120, 0, PROGRAM));
	CHECK(is(layout_find_from(&all, layout, 120), 130, 200, 30, PROGRAM));
	CHECK(!layout_find_from(&all, layout, 200));
	CHECK_EQUAL(map(&all, layout, 0, UINT64_MAX, 0, NULL), LAYOUT_EMPTY);
	layouts_free(&all);
}

TEST(an_empty_or_a_repeated_mapping_changes_nothing)
{
	struct layouts all = {0};
	layout_t layout = map(&all, LAYOUT_EMPTY, 100, 200, 0, PROGRAM);

	CHECK_EQUAL(map(&all, layout, 150, 150, 0, LIBRARY), layout);
	CHECK_EQUAL(map(&all, layout, 160, 150, 0, LIBRARY), layout);
	CHECK_EQUAL(map(&all, layout, 100, 200, 0, PROGRAM), layout);
	layouts_free(&all);
}

TEST(equal_mappings_are_one_object)
{
	struct layouts all = {0};
	layout_t one = map(&all, LAYOUT_EMPTY, 100, 200, 0, PROGRAM);
	layout_t same = map(&all, LAYOUT_EMPTY, 100, 200, 0, PROGRAM);
	layout_t other = map(&all, LAYOUT_EMPTY, 100, 200, 1, PROGRAM);

	CHECK(layout_find(&all, one, 100) == layout_find(&all, same, 100));
	CHECK(layout_find(&all, one, 100) != layout_find(&all, other, 100));
	layouts_free(&all);
}

/* Each layout is made from some earlier one, as after a fork, and is compared with an array. */
TEST(every_past_layout_stays_as_it_was)
{
	enum {
		LAYOUTS = 300,
		ADDRESSES = 64
	};
	struct layouts all = {0};
	layout_t layouts[LAYOUTS] = {LAYOUT_EMPTY};
	/* The offset in the image at each address, or 0 for a hole. */
	static uint64_t offsets[LAYOUTS][ADDRESSES];

	for (size_t n = 1; n < LAYOUTS; n++) {
		size_t parent = n % 5 ? n - 1 : n / 2, start = n * 37 % ADDRESSES;
		size_t end = MIN(start + 1 + n * n % 13, ADDRESSES);
		bool is_hole = n % 7 == 0;

		layouts[n] =
			map(&all, layouts[parent], start, end, 100 * n, is_hole ? NULL : PROGRAM);
		memcpy(offsets[n], offsets[parent], sizeof(offsets[n]));
		for (size_t address = start; address < end; address++)
			offsets[n][address] = is_hole ? 0 : 100 * n + address - start;
	}
	for (size_t n = 0; n < LAYOUTS; n++) {
		for (size_t address = 0; address < ADDRESSES; address++) {
			const struct mapping *found = layout_find(&all, layouts[n], address);
			CHECK_EQUAL(found ? mapping_offset(found, address) : 0,
				    offsets[n][address]);
		}
	}
	layouts_free(&all);
}

/* A loader maps in order of address, which would make a plain search tree a list. */
TEST(a_new_layout_shares_most_nodes_with_the_old)
{
	struct layouts all = {0};
	layout_t layout = LAYOUT_EMPTY;

	for (uint64_t page = 0; page < 4096; page++)
		layout = map(&all, layout, page << 12, (page + 1) << 12, 0, PROGRAM);
	CHECK(all.nodes.count < 4096 * 30);
	layouts_free(&all);
}
