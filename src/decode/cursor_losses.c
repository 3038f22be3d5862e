/*
 * Counts into the session what a cursor's stream has lost. Most losses are one mark each. Two last
 * longer: the path stays lost in missing code until the trace gives an address that has code, and a
 * trace without time can run through code that was replaced, where nothing tells which version ran.
 */
#include "decode/cursor.h"

static bool is_counting(const struct cursor *cursor)
{
	return !cursor->batch.is_warm_up;
}

/* A loss whose time or thread is unknown may belong to any. */
static bool may_be_selected(const struct cursor *cursor)
{
	const struct session *session = cursor->session;

	return is_counting(cursor) && !cursor->is_outside_call &&
	       (!cursor->watch.ns || session_holds_time(session, cursor->watch.ns)) &&
	       (!cursor->context.task.comm ||
		selection_takes(&session->selection, &cursor->context));
}

static void add_visits(struct cursor *cursor, struct code_visits visits)
{
	if (is_counting(cursor) && !loss_log_add_visits(&cursor->session->losses, &visits) &&
	    !cursor->error)
		cursor->error = error_no_memory();
}

/* By the time that the readers go by, so that they show just what is counted. */
static bool is_selected(const struct cursor *cursor)
{
	const struct session *session = cursor->session;
	uint64_t ns = cursor_ns(cursor);

	if (!ns && session->windows.count)
		ns = session->first_times[cursor->stream];
	return !cursor->is_outside_call && session_holds_time(session, ns) &&
	       selection_takes(&session->selection, &cursor->context);
}

static void take_fault(struct cursor *cursor, const struct mark *mark)
{
	struct session *session = cursor->session;
	struct loss_watch *watch = &cursor->watch;
	uint64_t ip = mark->fault.ip;

	if (!is_selected(cursor))
		return;
	session->losses.counts.of[loss_of_fault(mark->subkind)] += is_counting(cursor);
	if (mark->subkind != FAULT_NO_CODE)
		return;
	add_visits(cursor, (struct code_visits){mark->fault.image, 1, 0, ip, ip});
	watch->is_lost = true;
	watch->lost_in = mark->fault.image;
	watch->charged_ns = watch->ns;
}

/* The time goes to the missing code until the path is taken up again. */
static void stay_lost(struct cursor *cursor, const struct mark *mark)
{
	struct loss_watch *watch = &cursor->watch;

	if (mark->ran || mark->kind == MARK_BRANCH || mark->kind == MARK_FAULT ||
	    mark->kind == MARK_GAP || mark->kind == MARK_CLOCK_BREAK || mark->kind == MARK_EDGE) {
		watch->is_lost = false;
	} else if (watch->charged_ns && watch->ns > watch->charged_ns) {
		uint64_t ns =
			windows_overlap(&cursor->session->windows, watch->charged_ns, watch->ns);
		if (ns)
			add_visits(cursor,
				   (struct code_visits){watch->lost_in, 0, ns, UINT64_MAX, 0});
		watch->charged_ns = watch->ns;
	}
}

static int compare_places(const void *left, const void *right)
{
	const struct remap *a = left, *b = right;
	return a->pid != b->pid ? COMPARE(a->pid, b->pid) : COMPARE(a->start, b->start);
}

static void enter_stretch(struct cursor *cursor, const struct mark *mark)
{
	const struct remaps *remaps = history_remaps(cursor->session->history);
	struct loss_watch *watch = &cursor->watch;
	size_t end = remaps_first_from(remaps, mark->to), kept = 0;

	watch->is_in_replaced = false;
	watch->replaced.count = 0;
	for (size_t i = remaps_first_from(remaps, mark->from); i < end; i++)
		if (!vector_push(&watch->replaced, remaps->all.items[i]) && !cursor->error)
			cursor->error = error_no_memory();

	vector_sort(&watch->replaced, compare_places);
	vector_for_each(remap, &watch->replaced) {
		struct remap *last = kept ? &watch->replaced.items[kept - 1] : NULL;
		if (last && last->pid == remap->pid && remap->start <= last->end)
			last->end = MAX(last->end, remap->end);
		else
			watch->replaced.items[kept++] = *remap;
	}
	watch->replaced.count = kept;
}

static bool was_replaced(const struct loss_watch *watch, int32_t pid, const struct block *block)
{
	const struct remap *replaced = watch->replaced.items;
	struct remap end = {.pid = pid, .start = block_end(block)};
	size_t low = 0, high = watch->replaced.count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;
		if (compare_places(&replaced[middle], &end) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low && replaced[low - 1].pid == pid && replaced[low - 1].end > block->address;
}

/* Some of the block has run. The kernel's code is replaced under the pid -1. */
static void run_block(struct cursor *cursor, const struct block *block)
{
	struct loss_watch *watch = &cursor->watch;
	bool was_inside = watch->is_in_replaced;

	watch->is_in_replaced = was_replaced(watch, cursor->context.task.pid, block) ||
				was_replaced(watch, -1, block);
	if (watch->is_in_replaced && !was_inside)
		cursor->session->losses.counts.of[LOSS_UNSURE_CODE] += may_be_selected(cursor);
}

void cursor_watch_steps(struct cursor *cursor, const step_t *steps, size_t count)
{
	const struct block *block = cursor->block;

	cursor->watch.is_lost = false;
	cursor->watch.is_alert = cursor->watch.replaced.count;
	for (size_t i = 0; cursor->watch.is_alert && i < count; i++) {
		run_block(cursor, block);
		block = graph_block(cursor->graph, step_block_id(steps[i]));
	}
}

void cursor_watch_mark(struct cursor *cursor, const struct mark *mark)
{
	struct loss_watch *watch = &cursor->watch;
	uint64_t *counts = cursor->session->losses.counts.of;

	if (watch->is_lost)
		stay_lost(cursor, mark);
	if (mark->ran && watch->replaced.count)
		run_block(cursor, cursor->block);

	if (mark->kind == MARK_FAULT)
		take_fault(cursor, mark);
	else if (mark->kind == MARK_STRETCH)
		enter_stretch(cursor, mark);
	else if (mark->kind == MARK_GAP)
		counts[LOSS_BREAK] += is_counting(cursor) && is_selected(cursor);
	else if (mark->kind == MARK_LOSS)
		counts[mark->subkind] += may_be_selected(cursor);
	watch->is_alert = watch->is_lost || watch->replaced.count;
}
