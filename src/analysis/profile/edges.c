#include "analysis/profile/edges.h"

#include <stdlib.h>

#include "base/reader.h"
#include "flow/block.h"
#include "image/elf_file.h"
#include "image/locate/locate.h"

/* Counts pairs of a block and a number, fast enough to be told of every step of the flow. */

struct pair {
	/* 0 in a free slot. */
	uint64_t key;
	uint64_t count;
};

struct pairs {
	struct pair *slots;
	size_t capacity, used;
	/* Takes a hash down to a slot's index. */
	unsigned shift;
	/* Some pairs have not been counted. */
	bool out_of_memory;
};

static inline uint32_t pair_block(const struct pair *pair)
{
	return step_block_id((step_t)pair->key);
}

static inline uint32_t pair_number(const struct pair *pair)
{
	return pair->key >> 32;
}

#define pairs_for_each(pair, pairs)                                                                \
	for (const struct pair *pair = (pairs)->slots;                                             \
	     (pair) < (pairs)->slots + (pairs)->capacity; (pair)++)                                \
		if ((pair)->key)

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

static bool pairs_init(struct pairs *pairs)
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

static void pairs_add(struct pairs *pairs, uint32_t block, uint32_t number)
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

/* Pairs each step with the block that it leaves. */
static void pairs_add_steps(struct pairs *pairs, uint32_t block, const step_t *steps, size_t count)
{
	if (!count)
		return;

	const step_t *step = steps, *end = steps + count;
	pairs_add(pairs, block, *step);
	while ((step = add_known(pairs, step + 1, end)) < end)
		add_key(pairs, key_of(step[-1], step[0]));
}

static void pairs_free(struct pairs *pairs)
{
	free(pairs->slots);
}

struct edges {
	struct run_listener listener;
	struct graph *graph;
	/* A block that ran to its end, and the step that left it. */
	struct pairs steps;
	/* A mark leaves a block with these two apart: how much of it ran, and its own branch. */
	struct pairs parts, exits;
};

/* The block whose last instruction made the branch. NULL for an interrupt, and the like. */
static const struct block *source_of(struct graph *graph, const struct cursor *cursor,
				     const struct mark *mark)
{
	const struct block *block = cursor->block;

	if (!mark->from || mark->subkind == BRANCH_BY_EXCEPTION ||
	    mark->flags & (BRANCH_ASYNC | BRANCH_TRACE_BEGIN))
		return NULL;
	if (block == graph_nowhere(graph)) {
		/* A window can begin with a branch, whose block ran before it. */
		space_t space = cursor->context.task.space;
		struct block *source =
			graph_target(graph, space, mark->from, graph_block(graph, mark->block)->isa)
				->block;
		graph_read(graph, space, source);
		block = source;
	} else if (mark->ran != block->instructions) {
		return NULL;
	}
	return block_flags(block) && block_last_address(block) == mark->from ? block : NULL;
}

static void count_branch(struct edges *edges, const struct cursor *cursor, const struct mark *mark)
{
	const struct block *source = source_of(edges->graph, cursor, mark);
	/* An address filter can end the trace at a conditional branch, taken or not. */
	bool either_way =
		source && source->conditional && !arch_of_isa(source->isa)->traces_every_branch;
	if (!source || (either_way && !mark->to))
		return;

	const struct block *target = graph_block(edges->graph, mark->to ? mark->block : 0);
	pairs_add(&edges->exits, source->id,
		  step_to(target, !either_way || mark->to != block_end(source)));
}

static void count_run(struct run_listener *listener, const struct cursor *cursor,
		      const struct run *run)
{
	struct edges *edges = (struct edges *)listener;
	const struct mark *mark = run ? run->mark : NULL;
	unsigned ran = mark ? mark->ran : cursor->ran;

	if (run && run->count)
		pairs_add_steps(&edges->steps, run->from->id, run->steps, run->count);
	if (mark && mark->kind == MARK_BRANCH)
		count_branch(edges, cursor, mark);
	if (ran && (!run || (mark && mark_leaves_block(mark))))
		pairs_add(&edges->parts, cursor->block->id, ran);
}

/* Turns blocks into places in binaries. */
struct reduction {
	const struct graph *graph;
	struct profiles *profiles;
	struct table by_image;
	bool out_of_memory;
};

/* A recording need not have the build id of a file that has one. */
static struct build_id identity_of(struct image *image)
{
	if (image_build_id(image)->size || image_report(image).state != IMAGE_FOUND)
		return *image_build_id(image);
	return elf_build_id(mapping_code(&(struct mapping){.end = UINT64_MAX, .image = image}, 0));
}

struct profile *edges_profile_of(struct profiles *profiles, struct image *image)
{
	struct build_id id = identity_of(image);
	const char *file = locate_file_under_symfs(image);
	char whole[PATH_MAX];

	/* Counts can be merged in another folder. */
	if (file && *file != '/' && realpath(file, whole))
		file = whole;
	return profiles_get(profiles, &id, image_name(image), file);
}

static struct profile *profile_of_image(struct reduction *reduction, struct image *image)
{
	struct profile *profile = table_get(&reduction->by_image, (uintptr_t)image, 0);
	if (profile)
		return profile;

	profile = edges_profile_of(reduction->profiles, image);
	if (!profile || !table_put(&reduction->by_image, (uintptr_t)image, 0, profile))
		reduction->out_of_memory = true;
	return profile;
}

/* NULL for a block outside all mappings. */
static struct profile *profile_of(struct reduction *reduction, const struct block *block)
{
	return block->mapping ? profile_of_image(reduction, block->mapping->image) : NULL;
}

static void add(struct reduction *reduction, struct profile *profile, enum profile_list list,
		struct profile_count count)
{
	if (profile && !vector_push(&profile->lists[list], count))
		reduction->out_of_memory = true;
}

static uint64_t offset_of(const struct block *block, unsigned index)
{
	return block->mapping ? mapping_offset(block->mapping, block_address_of(block, index))
			      : PROFILE_OUTSIDE;
}

static void add_range(struct reduction *reduction, const struct block *block, unsigned ran,
		      uint64_t count)
{
	struct profile *profile = profile_of(reduction, block);
	if (!profile || !ran)
		return;

	profile->instructions += ran * count;
	add(reduction, profile, PROFILE_RANGES,
	    (struct profile_count){offset_of(block, 0), offset_of(block, ran - 1), count});
}

static void add_edge(struct reduction *reduction, const struct block *source, step_t step,
		     uint64_t count)
{
	if (!source->instructions)
		return;

	const struct block *target = graph_block(reduction->graph, step_block_id(step));
	struct profile *left = profile_of(reduction, source);
	struct profile *entered = profile_of(reduction, target);
	uint64_t from = offset_of(source, source->instructions - 1), to = offset_of(target, 0);
	enum profile_list list = !step_is_taken(step)		       ? PROFILE_FALLS
				 : block_flags(source) & BRANCH_RETURN ? PROFILE_RETURNS
								       : PROFILE_JUMPS;

	if (left == entered) {
		add(reduction, left, list, (struct profile_count){from, to, count});
		return;
	}
	add(reduction, left, list, (struct profile_count){from, PROFILE_OUTSIDE, count});
	add(reduction, entered, list, (struct profile_count){PROFILE_OUTSIDE, to, count});
}

static bool reduce(const struct edges *edges, const struct session *session,
		   struct profiles *profiles)
{
	const struct graph *graph = edges->graph;
	struct reduction reduction = {.graph = graph, .profiles = profiles};

	pairs_for_each(pair, &edges->steps) {
		const struct block *block = graph_block(graph, pair_block(pair));
		add_range(&reduction, block, block->instructions, pair->count);
		add_edge(&reduction, block, pair_number(pair), pair->count);
	}
	pairs_for_each(pair, &edges->parts)
		add_range(&reduction, graph_block(graph, pair_block(pair)), pair_number(pair),
			  pair->count);
	pairs_for_each(pair, &edges->exits)
		add_edge(&reduction, graph_block(graph, pair_block(pair)), pair_number(pair),
			 pair->count);
	vector_for_each(missing, &session->losses.code)
		if ((*missing)->image && (*missing)->visits)
			profile_of_image(&reduction, (*missing)->image);

	profiles->losses = session_count_losses(session);
	profiles_settle(profiles);
	table_free(&reduction.by_image);
	return !reduction.out_of_memory;
}

struct hwt_error *edges_count(struct session *session, struct profiles *profiles,
			      struct statistics *statistics, struct error_filter *filter)
{
	struct edges edges = {.listener = {count_run}, .graph = session->graph};
	struct hwt_error *error = NULL;

	if (!pairs_init(&edges.steps) || !pairs_init(&edges.parts) || !pairs_init(&edges.exits))
		error = error_no_memory();
	if (!error && statistics)
		error = counts_gather(statistics, session, filter, &edges.listener);
	else if (!error)
		error = cursor_read_all(session, &edges.listener);
	if (!error)
		error = graph_failure(session->graph);
	if (!error && (edges.steps.out_of_memory || edges.parts.out_of_memory ||
		       edges.exits.out_of_memory || !reduce(&edges, session, profiles)))
		error = error_no_memory();

	pairs_free(&edges.steps);
	pairs_free(&edges.parts);
	pairs_free(&edges.exits);
	return error;
}
