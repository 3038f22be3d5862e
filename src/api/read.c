#include "api/trace.h"

#include "decode/counts.h"

enum {
	USUAL_KINDS = HWT_BRANCHES | HWT_BEGIN | HWT_END | HWT_GAP,
	ALL_KINDS = USUAL_KINDS | HWT_INSTRUCTION | HWT_PTWRITE,
};

static void stop_reading(struct hwt_trace *trace)
{
	event_reader_free(trace->reader);
	trace->reader = NULL;
}

static struct hwt_error *go_to_start(struct hwt_trace *trace)
{
	const struct hwt_selection *selection = &trace->selection;
	struct session *session = &trace->session;
	struct window window = {selection->first_time,
				selection->last_time ? selection->last_time : UINT64_MAX};

	stop_reading(trace);
	if (trace->is_at_start)
		return NULL;

	session->work = (struct work_options){.jobs = selection->jobs};
	struct hwt_error *error = session_set_window(session, window);
	if (!error)
		error = session_rewind(session);
	trace->is_at_start = !error;
	return error;
}

static struct hwt_error *check_selection(const struct hwt_selection *selection)
{
	if (selection->kinds & ~ALL_KINDS)
		return error_new(HWT_ERROR_UNSUPPORTED, "there are no events of the kinds %#x",
				 selection->kinds & ~ALL_KINDS);
	if (selection->last_time && selection->first_time > selection->last_time)
		return error_new(HWT_ERROR_USAGE, "the window ends before it begins");
	return NULL;
}

struct hwt_error *hwt_select(struct hwt_trace *trace, const struct hwt_selection *selection)
{
	stop_reading(trace);
	trace->selection = (struct hwt_selection){0};
	trace->is_at_start = false;

	struct hwt_error *error =
		take_options(&trace->selection, sizeof(trace->selection), selection);
	if (!error)
		error = check_selection(&trace->selection);
	if (!error)
		error = go_to_start(trace);
	if (error)
		trace->selection = (struct hwt_selection){0};
	return error;
}

static struct hwt_error *start_reading(struct hwt_trace *trace)
{
	uint32_t kinds = trace->selection.kinds ? trace->selection.kinds : USUAL_KINDS;
	struct hwt_error *error = go_to_start(trace);
	if (error)
		return error;

	trace->is_at_start = false;
	trace->reader = event_reader_new(&trace->session, &trace->threads, kinds);
	return trace->reader ? NULL : error_no_memory();
}

struct hwt_error *hwt_read(struct hwt_trace *trace, const struct hwt_event **events, size_t *count)
{
	struct hwt_error *error = trace->reader ? NULL : start_reading(trace);

	*events = NULL;
	*count = 0;
	return error ? error : event_reader_next(trace->reader, events, count);
}

static struct hwt_error *count_session(struct session *session, struct hwt_counts *counts)
{
	struct tally tally;
	struct gaps gaps = {0};
	struct hwt_error *error = tally_session(session, &tally, NULL);

	if (!error)
		error = session_gaps(session, &gaps);
	counts->instructions = tally.total.instructions;
	counts->branches = tally.total.branches;
	counts->gaps = gaps.counts.overflows + gaps.counts.truncations + gaps.counts.missing_code +
		       gaps.counts.damaged + gap_counts_losses(&gaps.counts);
	counts->first_time = tally.first_ns;
	counts->last_time = tally.last_ns;
	tally_free(&tally);
	gaps_free(&gaps);
	return error;
}

struct hwt_error *hwt_count(struct hwt_trace *trace, struct hwt_counts *counts)
{
	struct hwt_counts own = {.size = counts->size};
	if (own.size < sizeof(own.size))
		return error_new(HWT_ERROR_USAGE, "the counts' size is not set");

	struct hwt_error *error = go_to_start(trace);
	trace->is_at_start = false;
	if (!error)
		error = count_session(&trace->session, &own);
	memset(counts, 0, own.size);
	memcpy(counts, &own, MIN(own.size, sizeof(own)));
	return error;
}
