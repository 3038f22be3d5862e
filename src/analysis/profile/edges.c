#include "analysis/profile/edges.h"

#include "analysis/profile/pairs.h"
#include "decode/clip.h"
#include "image/elf_file.h"
#include "image/locate/locate.h"

struct edges {
	struct session *session;
	/* A block that ran to its end, and the step that left it. */
	struct pairs steps;
	/* A mark leaves a block with these two apart: how much of it ran, and its own branch. */
	struct pairs parts, exits;
	struct profile_losses losses;
	/* The images that the trace led into, and that had no code there. */
	VECTOR(struct image *) unreadable;
	bool out_of_memory;

	/* Our place in the stream. */
	uint32_t block;
	unsigned ran;
	space_t space;
};

static void leave_block(struct edges *edges, uint32_t next)
{
	if (edges->ran)
		pairs_add(&edges->parts, edges->block, edges->ran);
	edges->block = next;
	edges->ran = 0;
}

/* The block whose last instruction made the branch. NULL for an interrupt, and the like. */
static const struct block *source_of(const struct edges *edges, const struct mark *mark)
{
	struct graph *graph = edges->session->graph;
	struct block *block = graph_block(graph, edges->block);

	if (!mark->from || mark->subkind == BRANCH_BY_EXCEPTION ||
	    mark->flags & (BRANCH_ASYNC | BRANCH_TRACE_BEGIN))
		return NULL;
	if (block == graph_nowhere(graph)) {
		/* A window can begin with a branch, whose block ran before it. */
		enum isa isa = graph_block(graph, mark->block)->isa;
		block = graph_target(graph, edges->space, mark->from, isa)->block;
		graph_read(graph, edges->space, block);
	} else if (mark->ran != block->instructions) {
		return NULL;
	}
	return block_flags(block) && block_last_address(block) == mark->from ? block : NULL;
}

static void count_branch(struct edges *edges, const struct mark *mark)
{
	const struct block *source = source_of(edges, mark);
	/* On x86 an address filter ends the trace at a conditional branch, taken or not. */
	bool either_way = source && source->conditional && !isa_is_arm(source->isa);
	if (!source || (either_way && !mark->to))
		return;

	const struct block *target = graph_block(edges->session->graph, mark->to ? mark->block : 0);
	pairs_add(&edges->exits, source->id,
		  step_to(target, !either_way || mark->to != block_end(source)));
}

static void count_fault(struct profile_losses *losses, enum fault fault)
{
	if (fault == FAULT_OVERFLOW)
		losses->overflows++;
	else if (fault == FAULT_NO_CODE)
		losses->missing_code++;
	else
		losses->damaged++;
}

static void note_unreadable(struct edges *edges, struct image *image)
{
	vector_for_each(known, &edges->unreadable)
		if (*known == image)
			return;
	edges->out_of_memory |= !vector_push(&edges->unreadable, image);
}

static void count_mark(struct edges *edges, const struct mark *mark)
{
	edges->ran = mark->ran;
	switch (mark->kind) {
	case MARK_BRANCH:
		count_branch(edges, mark);
		leave_block(edges, mark->block);
		break;
	case MARK_MOVE:
	case MARK_MISSTEP:
		leave_block(edges, mark->block);
		break;
	case MARK_CONTEXT:
		edges->space = mark->context.task.space;
		break;
	case MARK_GAP:
		edges->losses.gaps++;
		break;
	case MARK_FAULT:
		count_fault(&edges->losses, mark->subkind);
		if (mark->subkind == FAULT_NO_CODE && mark->fault.image)
			note_unreadable(edges, mark->fault.image);
		break;
	default:
		break;
	}
}

static void count_steps(struct edges *edges, const struct batch *batch, size_t begin, size_t end)
{
	if (begin == end)
		return;
	edges->block = pairs_add_steps(&edges->steps, edges->block, batch->steps.items + begin,
				       end - begin);
	edges->ran = 0;
}

static void count_batch(struct edges *edges, const struct batch *batch)
{
	size_t counted = 0;

	vector_for_each(mark, &batch->marks) {
		/* A time changes nothing here, and the steps are counted faster in long runs. */
		if (mark->kind == MARK_TIME && !mark->ran)
			continue;
		count_steps(edges, batch, counted, mark->position);
		counted = mark->position;
		count_mark(edges, mark);
	}
	count_steps(edges, batch, counted, batch->steps.count);
}

static void rehearse(struct edges *edges, const struct batch *batch)
{
	if (batch->steps.count)
		edges->block = step_block_id(*vector_last(&batch->steps));
	vector_for_each(mark, &batch->marks) {
		bool leaves = mark->kind == MARK_BRANCH || mark->kind == MARK_MOVE ||
			      mark->kind == MARK_MISSTEP;
		if (leaves && mark->position == batch->steps.count)
			edges->block = mark->block;
		else if (mark->kind == MARK_CONTEXT)
			edges->space = mark->context.task.space;
	}
}

static void hear_batch(void *context, const struct batch *batch)
{
	if (batch_is_empty(batch))
		leave_block(context, 0);
	else if (batch->is_warm_up)
		rehearse(context, batch);
	else
		count_batch(context, batch);
}

static struct hwt_error *count_stream(struct edges *edges, size_t stream, struct batch *batch)
{
	struct hwt_error *error;
	struct clip clip;

	clip_init(&clip, edges->session, stream);
	do {
		if (!(error = clip_next_batch(&clip, batch)))
			hear_batch(edges, batch);
	} while (!error && !batch_is_empty(batch));
	clip_free(&clip);
	return error;
}

static uint64_t count_full_buffers(const struct session *session)
{
	const struct recording *recording = session->recording;
	uint64_t count = 0;

	for (moment_t i = 0; i < recording->sideband.count; i++) {
		if (recording_record_type(recording, i) != PERF_RECORD_AUX ||
		    !windows_hold(&session->windows, recording->sideband.items[i].time))
			continue;
		struct record record;
		recording_record(recording, i, &record);
		count += !!(record.aux.flags & (PERF_AUX_FLAG_TRUNCATED | PERF_AUX_FLAG_OVERWRITE));
	}
	return count;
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

static bool reduce(const struct edges *edges, struct profiles *profiles)
{
	const struct graph *graph = edges->session->graph;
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
	vector_for_each(image, &edges->unreadable)
		profile_of_image(&reduction, *image);

	profiles->losses = edges->losses;
	profiles_settle(profiles);
	table_free(&reduction.by_image);
	return !reduction.out_of_memory;
}

struct hwt_error *edges_count(struct session *session, struct profiles *profiles,
			      struct tally *tally)
{
	struct edges edges = {.session = session};
	struct hwt_error *error = NULL;
	struct batch batch = {0};

	if (!pairs_init(&edges.steps) || !pairs_init(&edges.parts) || !pairs_init(&edges.exits))
		error = error_no_memory();
	if (!error && tally)
		error = tally_session(session, tally, &(struct batch_listener){hear_batch, &edges});
	for (size_t stream = 0; !error && !tally && stream < session->decoder->stream_count;
	     stream++)
		error = count_stream(&edges, stream, &batch);
	if (!session->work.shard.index)
		edges.losses.full_buffers = count_full_buffers(session);
	struct gap_counts gaps = session_count_gaps(session);
	edges.losses.gaps = add_saturating(edges.losses.gaps, gap_counts_losses(&gaps));
	if (!error)
		error = graph_failure(session->graph);
	if (!error &&
	    (edges.out_of_memory || edges.steps.out_of_memory || edges.parts.out_of_memory ||
	     edges.exits.out_of_memory || !reduce(&edges, profiles)))
		error = error_no_memory();

	batch_free(&batch);
	pairs_free(&edges.steps);
	pairs_free(&edges.parts);
	pairs_free(&edges.exits);
	vector_free(&edges.unreadable);
	return error;
}
