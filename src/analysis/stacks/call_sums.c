#include "analysis/stacks/call_sums.h"

enum {
	/* Where nearly every call has a path of its own, a digest spares the reader nothing. */
	MOST_PATHS = 1 << 14
};

/* The slot of a frame's notes. */
enum {
	NOTE_PLACE
};

static struct function_sum *sum_of(const struct call_sums *sums, const struct frame *frame)
{
	return &sums->functions.items[frame->notes[NOTE_PLACE]];
}

static struct sum_places list_ends(const struct call_sums *sums)
{
	return (struct sum_places){sums->functions.count, sums->binaries.count, sums->tallies.count,
				   sums->candidates.count};
}

static bool add_function(struct call_sums *sums, const struct function *function)
{
	uint32_t place = sums->functions.count, binary = sums->current.first.binaries;
	uint64_t bound = function->id < sums->bounds.count ? sums->bounds.items[function->id] : 0;

	while (binary < sums->binaries.count &&
	       sums->binaries.items[binary].image != function->image)
		binary++;
	if ((binary == sums->binaries.count &&
	     !vector_push(&sums->binaries,
			  (struct binary_sum){.image = function->image, .function = place})) ||
	    !vector_push(&sums->functions, (struct function_sum){.function = function,
								 .binary = binary,
								 .bound = bound}) ||
	    (function->id >= sums->places.count &&
	     !vector_extend_to(&sums->places, function->id + (size_t)1)))
		return false;
	sums->places.items[function->id] = place;
	return true;
}

/* A place can be left from an earlier excerpt, or from an earlier use of the digest. */
static ALWAYS_INLINE bool has_function(const struct call_sums *sums,
				       const struct function *function)
{
	if (unlikely(function->id >= sums->places.count))
		return false;

	uint32_t place = sums->places.items[function->id];
	return place >= sums->current.first.functions && place < sums->functions.count &&
	       sums->functions.items[place].function == function;
}

static ALWAYS_INLINE void credit(struct call_sums *sums, struct function_sum *sum,
				 struct clocks now)
{
	clocks_add(&sum->self, clocks_between(sums->current.credited, now));
	sums->current.credited = now;
}

static ALWAYS_INLINE void open_frame(struct call_sums *sums, const struct call_thread *thread,
				     struct frame *frame)
{
	frame->notes[NOTE_PLACE] = sums->places.items[frame->function->id];

	struct function_sum *sum = sum_of(sums, frame), *caller = sum_of(sums, frame - 1);
	credit(sums, caller, thread->now);
	if (caller->binary != sum->binary)
		sums->binaries.items[sum->binary].open++;
	sum->open++;
	if (unlikely(frame->is_guessed))
		sum->guessed++;
	else
		sum->calls++;
}

static NEVER_INLINE void enter_with_care(struct call_sums *sums, const struct call_thread *thread,
					 struct frame *frame)
{
	if (sums->observer.failed || !add_function(sums, frame->function))
		sums->observer.failed = true;
	else
		open_frame(sums, thread, frame);
}

/* This and leave() run for each call. They save no registers, as all that is rare comes last. */
static void enter(struct call_observer *digest, struct call_thread *thread, struct frame *frame,
		  bool is_resumed)
{
	struct call_sums *sums = (struct call_sums *)digest;

	(void)is_resumed;
	if (likely(has_function(sums, frame->function) && !digest->failed))
		open_frame(sums, thread, frame);
	else
		enter_with_care(sums, thread, frame);
}

static NEVER_INLINE void add_candidate(struct call_sums *sums, const struct call_thread *thread,
				       const struct frame *frame, uint64_t duration)
{
	struct function_sum *sum = sum_of(sums, frame);

	/* The bound rises with each few, as so many calls before any later one were no quicker. */
	sum->quickest = sum->candidates % SLOWEST_CALLS ? MIN(sum->quickest, duration) : duration;
	if (++sum->candidates % SLOWEST_CALLS == 0)
		sum->bound = sum->quickest + 1;
	sums->observer.failed |= !vector_push(
		&sums->candidates,
		(struct slow_candidate){frame->notes[NOTE_PLACE], duration, frame->window_start,
					thread->trace_ns, thread->now.instructions});
}

static void tally(struct call_sums *sums, uint32_t function, uint64_t duration)
{
	uint32_t hash = ((uint32_t)duration * 0x85ebca6b + function) * 0x9e3779b1;
	uint32_t *recent = &sums->recent_tallies[hash >> (32 - RECENT_TALLY_BITS)];

	if (likely(*recent < sums->tallies.count)) {
		struct duration_tally *known = &sums->tallies.items[*recent];
		if (likely(known->function == function && known->duration == duration)) {
			known->count++;
			return;
		}
	}
	*recent = sums->tallies.count;
	sums->observer.failed |=
		!vector_push(&sums->tallies, (struct duration_tally){function, 1, duration});
}

static NEVER_INLINE void count_duration(struct call_sums *sums, const struct call_thread *thread,
					const struct frame *frame, uint64_t duration)
{
	struct function_sum *sum = sum_of(sums, frame);

	if (unlikely(duration >= sum->bound))
		add_candidate(sums, thread, frame, duration);
	tally(sums, frame->notes[NOTE_PLACE], duration);
}

static void leave(struct call_observer *digest, struct call_thread *thread, struct frame *frame,
		  enum call_end end)
{
	struct call_sums *sums = (struct call_sums *)digest;

	(void)end;
	if (unlikely(digest->failed))
		return;

	struct function_sum *sum = sum_of(sums, frame);
	struct clocks spent = clocks_between(frame->start, thread->now);
	credit(sums, sum, thread->now);
	if (sum_of(sums, frame - 1)->binary != sum->binary &&
	    !--sums->binaries.items[sum->binary].open)
		clocks_add(&sums->binaries.items[sum->binary].total, spent);
	if (!--sum->open)
		clocks_add(&sum->total, spent);
	if (unlikely(frame->is_guessed))
		return;

	uint64_t duration = spent.ns + (sums->counts_instructions ? spent.instructions : 0);
	if (!duration && likely(sum->bound))
		sum->zeros++;
	else
		count_duration(sums, thread, frame, duration);
}

static void credit_path(struct call_sums *sums, const struct call_thread *thread)
{
	clocks_add(&sums->node->figures.self, clocks_between(sums->current.credited, thread->now));
}

static void enter_path(struct call_observer *digest, struct call_thread *thread,
		       struct frame *frame, bool is_resumed)
{
	struct call_sums *sums = (struct call_sums *)digest;

	if (digest->failed)
		return;
	credit_path(sums, thread);
	enter(digest, thread, frame, is_resumed);
	if (thread->frames.count > sums->max_depth)
		return;

	sums->node = call_node_child(&sums->nodes, sums->node, frame->function);
	if (!sums->node || sums->nodes.count > MOST_PATHS)
		digest->failed = true;
	else
		figures_count_beginning(&sums->node->figures, frame);
}

static void leave_path(struct call_observer *digest, struct call_thread *thread,
		       struct frame *frame, enum call_end end)
{
	struct call_sums *sums = (struct call_sums *)digest;

	if (digest->failed)
		return;
	credit_path(sums, thread);
	if (thread->frames.count <= sums->max_depth)
		sums->node = sums->node->parent;
	leave(digest, thread, frame, end);
}

struct call_observer *call_sums_new(const struct digest_ops *ops, bool counts_instructions,
				    size_t max_depth, const slow_bounds_t *bounds)
{
	struct call_sums *sums = calloc(1, sizeof(*sums));
	if (!sums)
		return NULL;

	sums->observer = (struct call_observer){.enter = max_depth ? enter_path : enter,
						.leave = max_depth ? leave_path : leave,
						.digest_ops = ops};
	sums->counts_instructions = counts_instructions;
	sums->max_depth = max_depth;
	sums->true_bounds = bounds;
	return &sums->observer;
}

void call_sums_begin(struct call_observer *digest, struct call_thread *thread)
{
	struct call_sums *sums = (struct call_sums *)digest;

	sums->current = (struct excerpt_sums){.first = list_ends(sums), .credited = thread->now};
	vector_for_each(base, &thread->frames)
		base->notes[NOTE_PLACE] = sums->functions.count;
	digest->failed |=
		!vector_push(&sums->functions, (struct function_sum){.binary = UINT32_MAX});
	if (sums->max_depth) {
		sums->node = sums->current.root =
			arena_alloc(&sums->nodes.arena, sizeof(*sums->node));
		digest->failed |= !sums->node;
	}
}

size_t call_sums_end(struct call_observer *digest, struct call_thread *thread)
{
	struct call_sums *sums = (struct call_sums *)digest;

	(void)thread;
	sums->current.end = list_ends(sums);
	digest->failed |= !vector_push(&sums->excerpts, sums->current);
	return sums->excerpts.count - 1;
}

void call_sums_clear(struct call_observer *digest)
{
	struct call_sums *sums = (struct call_sums *)digest;

	sums->excerpts.count = sums->functions.count = sums->binaries.count = 0;
	sums->tallies.count = sums->candidates.count = 0;
	arena_free(&sums->nodes.arena);
	sums->nodes = (struct call_nodes){0};
	if (sums->true_bounds->count && vector_extend_to(&sums->bounds, sums->true_bounds->count))
		memcpy(sums->bounds.items, sums->true_bounds->items,
		       sums->bounds.count * sizeof(uint64_t));
}

void call_sums_free(struct call_observer *digest)
{
	struct call_sums *sums = (struct call_sums *)digest;

	vector_free(&sums->excerpts);
	vector_free(&sums->functions);
	vector_free(&sums->binaries);
	vector_free(&sums->tallies);
	vector_free(&sums->candidates);
	vector_free(&sums->places);
	vector_free(&sums->bounds);
	arena_free(&sums->nodes.arena);
	free(sums);
}
