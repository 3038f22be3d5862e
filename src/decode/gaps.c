#include "decode/gaps.h"

#include "input/perf/queues.h"

/* NULL when memory runs out. */
static struct code_gap *add_code(struct gaps *gaps, const struct code_gap *more)
{
	struct code_gap *gap = table_get(&gaps->code_by_image, (uintptr_t)more->image, 0);
	if (gap) {
		gap->visits += more->visits;
		gap->ns += more->ns;
		gap->lowest_ip = MIN(gap->lowest_ip, more->lowest_ip);
		gap->highest_ip = MAX(gap->highest_ip, more->highest_ip);
		return gap;
	}

	gap = arena_alloc(&gaps->arena, sizeof(*gap));
	if (!gap || !vector_push(&gaps->code, gap))
		return NULL;
	*gap = *more;
	return table_put(&gaps->code_by_image, (uintptr_t)gap->image, 0, gap) ? gap : NULL;
}

void gap_counts_add(struct gap_counts *sum, const struct gap_counts *more)
{
	sum->overflows = add_saturating(sum->overflows, more->overflows);
	sum->truncations = add_saturating(sum->truncations, more->truncations);
	sum->lost_records = add_saturating(sum->lost_records, more->lost_records);
	sum->missing_code = add_saturating(sum->missing_code, more->missing_code);
	sum->damaged = add_saturating(sum->damaged, more->damaged);
	for (size_t i = 0; i < LOSS_KINDS; i++)
		sum->losses[i] = add_saturating(sum->losses[i], more->losses[i]);
}

uint64_t gap_counts_losses(const struct gap_counts *counts)
{
	uint64_t sum = 0;

	for (size_t i = 0; i < LOSS_KINDS; i++)
		sum = add_saturating(sum, counts->losses[i]);
	return sum;
}

bool gaps_add(struct gaps *sum, const struct gaps *more)
{
	gap_counts_add(&sum->counts, &more->counts);
	vector_for_each(gap, &more->code)
		if (((*gap)->visits || (*gap)->ns) && !add_code(sum, *gap))
			return false;
	return true;
}

static void count_record(struct gap_counts *counts, const struct recording *recording,
			 const struct record *record)
{
	/* These were dropped on purpose, by the user's filter. */
	const uint16_t misc_filtered = 1 << 15;
	uint64_t *losses = counts->losses;

	if (record->type == PERF_RECORD_AUX) {
		counts->truncations += !!(record->aux.flags & PERF_AUX_FLAG_TRUNCATED);
		losses[LOSS_COLLISION] += !!(record->aux.flags & PERF_AUX_FLAG_COLLISION);
		losses[LOSS_PARTIAL] += !!(record->aux.flags & PERF_AUX_FLAG_PARTIAL);
		losses[LOSS_UNSAVED] += perf_queues_lack(recording, record);
	} else if (record->type == PERF_RECORD_LOST) {
		counts->lost_records = add_saturating(counts->lost_records, record->lost);
	} else if (record->type == PERF_RECORD_THROTTLE) {
		losses[LOSS_THROTTLE]++;
	} else if (!(record->misc & misc_filtered)) {
		losses[LOSS_SAMPLES] = add_saturating(losses[LOSS_SAMPLES], record->lost);
	}
}

void gaps_count_sideband(struct gap_counts *counts, const struct recording *recording,
			 const windows_t *windows)
{
	counts->losses[LOSS_UNTRACED] += recording->untraced;
	for (moment_t i = 0; i < recording->sideband.count; i++) {
		uint32_t type = recording_record_type(recording, i);
		uint64_t ns = recording->sideband.items[i].time;
		if ((type != PERF_RECORD_AUX && type != PERF_RECORD_LOST &&
		     type != PERF_RECORD_LOST_SAMPLES && type != PERF_RECORD_THROTTLE) ||
		    (ns && !windows_hold(windows, ns)))
			continue;

		struct record record;
		recording_record(recording, i, &record);
		count_record(counts, recording, &record);
	}
}

void gaps_zero(struct gaps *gaps)
{
	gaps->counts = (struct gap_counts){0};
	vector_for_each(gap, &gaps->code)
		**gap = (struct code_gap){.image = (*gap)->image, .lowest_ip = UINT64_MAX};
}

void gaps_free(struct gaps *gaps)
{
	vector_free(&gaps->code);
	vector_free(&gaps->absent);
	table_free(&gaps->code_by_image);
	arena_free(&gaps->arena);
}

static void take_time(struct gap_watch *watch, const struct mark *mark, const windows_t *windows)
{
	/* As for samples, only an estimate can set the time back. */
	watch->ns = mark->kind == MARK_TIME ? MAX(watch->ns, mark->time.ns) : mark->time.ns;
	if (watch->lost_in && watch->counted_ns) {
		watch->lost_in->ns += windows_overlap(windows, watch->counted_ns, watch->ns);
		watch->counted_ns = MAX(watch->counted_ns, watch->ns);
	}
}

static bool take_fault(struct gap_watch *watch, const struct mark *mark)
{
	struct gap_counts *counts = &watch->gaps.counts;

	if (mark->subkind == FAULT_OVERFLOW) {
		counts->overflows++;
		return true;
	}
	if (mark->subkind != FAULT_NO_CODE) {
		counts->damaged++;
		return true;
	}
	struct code_gap visit = {mark->fault.image, 1, 0, mark->fault.ip, mark->fault.ip};
	counts->missing_code++;
	watch->lost_in = add_code(&watch->gaps, &visit);
	watch->counted_ns = watch->ns;
	return watch->lost_in != NULL;
}

/* Whether the time that follows is no longer the missing code's. */
static bool ends_loss(const struct mark *mark)
{
	return mark->ran || mark->kind == MARK_BRANCH || mark->kind == MARK_FAULT ||
	       mark->kind == MARK_GAP || mark->kind == MARK_CLOCK_BREAK;
}

/* A loss whose time or thread is unknown may belong to any. */
static bool may_concern(const struct gap_watch *watch, const windows_t *windows,
			const struct selection *selection)
{
	return (!watch->ns || windows_hold(windows, watch->ns)) &&
	       (!watch->context.task.comm || selection_takes(selection, &watch->context));
}

static bool holds_flow(const struct batch *batch)
{
	vector_for_each(mark, &batch->marks)
		if (mark->kind == MARK_BRANCH || mark->kind == MARK_EVENT ||
		    mark->kind == MARK_FAULT)
			return true;
	return batch->steps.count;
}

bool gap_watch_batch(struct gap_watch *watch, const struct batch *batch, const windows_t *windows,
		     const struct selection *selection)
{
	uint32_t lost_at = 0;

	if (batch->follows_seek)
		watch->lost_in = NULL;
	watch->has_flow = watch->has_flow || holds_flow(batch);
	vector_for_each(mark, &batch->marks) {
		if (watch->lost_in && (mark->position > lost_at || ends_loss(mark)))
			watch->lost_in = NULL;

		if (mark_has_time(mark)) {
			take_time(watch, mark, windows);
		} else if (mark->kind == MARK_CONTEXT) {
			watch->context = mark->context;
		} else if (mark->kind == MARK_LOSS) {
			watch->gaps.counts.losses[mark->subkind] +=
				may_concern(watch, windows, selection);
		} else if (mark->kind == MARK_FAULT &&
			   windows_hold(windows, watch->ns ? watch->ns : watch->first_ns) &&
			   selection_takes(selection, &watch->context)) {
			lost_at = mark->position;
			if (!take_fault(watch, mark))
				return false;
		}
	}
	if (batch->steps.count > lost_at)
		watch->lost_in = NULL;
	return true;
}
