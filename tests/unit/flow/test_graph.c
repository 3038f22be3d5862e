/* The index of blocks, as the graph uses it. Nothing is mapped, so no block is ever read. */
#include "flow/graph.h"
#include "unit.h"

struct fixture {
	struct history *history;
	struct graph *graph;
};

static struct fixture set_up(void)
{
	static const struct recording recording;
	static const struct image_search search;
	struct fixture f;

	CHECK(!history_build(&recording, &search, &f.history));
	f.graph = graph_new(f.history);
	CHECK(f.graph);
	return f;
}

static void tear_down(struct fixture *f)
{
	CHECK(!graph_failure(f->graph));
	graph_free(f->graph);
	history_free(f->history);
}

/* These lie so close that most have to pass others in the search for their slot. */
static const struct block *nth_block(struct graph *graph, uint32_t n)
{
	uint64_t address = 0x401000 + n / 2;
	enum isa isa = n % 2;
	const struct block *block = graph_target(graph, SPACE_EMPTY, address, isa)->block;

	CHECK_EQUAL(block->address, address);
	CHECK_EQUAL(block->isa, isa);
	return block;
}

TEST(a_new_graph_has_only_the_block_at_address_0)
{
	struct fixture f = set_up();

	CHECK(graph_target(f.graph, SPACE_EMPTY, 0, 0)->block == graph_nowhere(f.graph));
	CHECK_EQUAL(nth_block(f.graph, 0)->id, 1);
	tear_down(&f);
}

TEST(each_address_has_a_block_for_each_instruction_set)
{
	struct fixture f = set_up();

	for (int round = 0; round < 2; round++)
		for (uint32_t n = 0; n < 8; n++)
			CHECK_EQUAL(nth_block(f.graph, n)->id, n + 1);
	CHECK(graph_block_count(f.graph) > 8);
	tear_down(&f);
}

TEST(a_step_names_its_block)
{
	struct fixture f = set_up();
	const struct recent_target *target = graph_target(f.graph, SPACE_EMPTY, UINT64_MAX, 0);

	CHECK(step_is_taken(target->step));
	CHECK_EQUAL(graph_block(f.graph, step_block_id(target->step))->address, UINT64_MAX);
	tear_down(&f);
}

TEST(growing_moves_no_block_and_loses_none)
{
	const uint32_t count = BLOCKS_A_SLAB + 100;
	struct fixture f = set_up();
	const struct block *first = nth_block(f.graph, 0);

	for (uint32_t n = 0; n < count; n++)
		nth_block(f.graph, n);
	for (uint32_t n = 0; n < count; n++)
		CHECK(nth_block(f.graph, n) == graph_block(f.graph, n + 1));
	CHECK(nth_block(f.graph, 0) == first);
	CHECK_EQUAL(nth_block(f.graph, count)->id, count + 1);
	tear_down(&f);
}

TEST(graphs_that_share_have_the_same_blocks)
{
	struct fixture f = set_up();
	const struct block *before = nth_block(f.graph, 0);
	struct graph *shared = graph_share(f.graph);

	CHECK(shared);
	const struct block *after = nth_block(shared, 1);
	CHECK(nth_block(shared, 0) == before);
	graph_free(shared);
	CHECK(nth_block(f.graph, 1) == after);
	CHECK(after->id < graph_block_count(f.graph));
	tear_down(&f);
}

enum {
	RACERS = 4,
	RACED_BLOCKS = 3 * BLOCKS_A_SLAB,
};

struct racer {
	pthread_t thread;
	struct graph *graph;
	const struct block *met[RACED_BLOCKS];
};

static void *race(void *argument)
{
	struct racer *racer = argument;

	for (uint32_t n = 0; n < RACED_BLOCKS; n++)
		racer->met[n] =
			graph_target(racer->graph, SPACE_EMPTY, 0x401000 + 16 * n, 0)->block;
	return NULL;
}

TEST(threads_that_add_the_same_blocks_at_once_get_one_of_each)
{
	static struct racer racers[RACERS];
	struct fixture f = set_up();

	for (struct racer *racer = racers; racer < racers + RACERS; racer++) {
		CHECK((racer->graph = graph_share(f.graph)));
		CHECK(!pthread_create(&racer->thread, NULL, race, racer));
	}
	for (struct racer *racer = racers; racer < racers + RACERS; racer++) {
		pthread_join(racer->thread, NULL);
		graph_free(racer->graph);
		CHECK(!memcmp(racer->met, racers->met, sizeof(racer->met)));
	}
	for (uint32_t n = 0; n < RACED_BLOCKS; n++)
		CHECK(graph_target(f.graph, SPACE_EMPTY, 0x401000 + 16 * n, 0)->block ==
		      racers->met[n]);
	tear_down(&f);
}
