#include "decode/remap_watch.h"

static int compare_places(const void *left, const void *right)
{
	const struct remap *a = left, *b = right;
	return a->pid != b->pid ? COMPARE(a->pid, b->pid) : COMPARE(a->start, b->start);
}

static bool enter_stretch(struct remap_watch *watch, const struct remaps *remaps,
			  const struct mark *mark)
{
	size_t end = remaps_first_from(remaps, mark->to), kept = 0;

	watch->is_inside = false;
	watch->changed.count = 0;
	for (size_t i = remaps_first_from(remaps, mark->from); i < end; i++)
		if (!vector_push(&watch->changed, remaps->all.items[i]))
			return false;

	vector_sort(&watch->changed, compare_places);
	vector_for_each(remap, &watch->changed) {
		struct remap *last = kept ? &watch->changed.items[kept - 1] : NULL;
		if (last && last->pid == remap->pid && remap->start <= last->end)
			last->end = MAX(last->end, remap->end);
		else
			watch->changed.items[kept++] = *remap;
	}
	watch->changed.count = kept;
	return true;
}

static bool has_changed(const struct remap_watch *watch, int32_t pid, const struct block *block)
{
	const struct remap *changed = watch->changed.items;
	struct remap end = {.pid = pid, .start = block_end(block)};
	size_t low = 0, high = watch->changed.count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;
		if (compare_places(&changed[middle], &end) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low && changed[low - 1].pid == pid && changed[low - 1].end > block->address;
}

/* Some of the current block has run. Says whether that begins a visit that counts. */
static bool run_block(struct remap_watch *watch, const struct remap_scope *scope)
{
	const struct block *block = graph_block(scope->graph, watch->block);
	bool was_inside = watch->is_inside;

	watch->is_inside =
		has_changed(watch, watch->context.task.pid, block) || has_changed(watch, -1, block);
	return watch->is_inside && !was_inside &&
	       (!watch->ns || windows_hold(scope->windows, watch->ns)) &&
	       selection_takes(scope->selection, &watch->context);
}

static uint64_t take_steps(struct remap_watch *watch, const struct remap_scope *scope,
			   const struct batch *batch, size_t begin, size_t end)
{
	uint64_t visits = 0;

	if (!watch->changed.count && begin < end)
		begin = end - 1;
	for (size_t i = begin; i < end; i++) {
		visits += watch->changed.count && run_block(watch, scope);
		watch->block = step_block_id(batch->steps.items[i]);
	}
	return visits;
}

bool remap_watch_batch(struct remap_watch *watch, const struct remap_scope *scope,
		       const struct batch *batch, uint64_t *visits)
{
	size_t step = 0;

	vector_for_each(mark, &batch->marks) {
		*visits += take_steps(watch, scope, batch, step, mark->position);
		step = mark->position;
		*visits += mark->ran && watch->changed.count && run_block(watch, scope);

		if (mark->kind == MARK_BRANCH || mark->kind == MARK_MOVE ||
		    mark->kind == MARK_MISSTEP)
			watch->block = mark->block;
		else if (mark->kind == MARK_CONTEXT)
			watch->context = mark->context;
		else if (mark_has_time(mark))
			watch->ns = mark->time.ns;
		else if (mark->kind == MARK_STRETCH && !enter_stretch(watch, scope->remaps, mark))
			return false;
	}
	*visits += take_steps(watch, scope, batch, step, batch->steps.count);
	return true;
}

void remap_watch_free(struct remap_watch *watch)
{
	vector_free(&watch->changed);
}
