/*
 * The public functions that use an open trace: selecting from it, reading and counting its events,
 * and looking up symbols and lines. hwtrace.h says how each is called.
 */
#include "analysis/counts.h"
#include "analysis/stacks/call_select.h"
#include "api/trace.h"

static const struct mapping *mapping_at(const struct hwt_trace *trace,
					const struct hwt_thread *thread, uint64_t address)
{
	/* Code that comes from a callback is no file's. */
	if (trace->recording->code_reader.read)
		return NULL;
	return history_mapping(trace->session.history, known_thread_space(thread), address);
}

struct hwt_symbol hwt_find_symbol(struct hwt_trace *trace, const struct hwt_thread *thread,
				  uint64_t address)
{
	const struct mapping *mapping = mapping_at(trace, thread, address);
	if (!mapping)
		return (struct hwt_symbol){0};

	struct symbol symbol = mapping_symbol(mapping, address);
	return (struct hwt_symbol){symbol.name, symbol.offset, image_name(mapping->image),
				   mapping_offset(mapping, address)};
}

struct hwt_line hwt_find_line(struct hwt_trace *trace, const struct hwt_thread *thread,
			      uint64_t address)
{
	const struct mapping *mapping = mapping_at(trace, thread, address);
	struct source_line found =
		mapping ? lines_find(&trace->lines, mapping, address) : (struct source_line){0};

	return (struct hwt_line){found.line ? found.file : NULL, found.line};
}

enum {
	USUAL_KINDS = HWT_BRANCHES | HWT_BEGIN | HWT_END | HWT_GAP,
	ALL_KINDS = USUAL_KINDS | HWT_INSTRUCTION | HWT_PTWRITE,
};

static void stop_reading(struct hwt_trace *trace)
{
	event_reader_free(trace->reader);
	trace->reader = NULL;
}

struct hwt_error *trace_go_to_start(struct hwt_trace *trace)
{
	const struct hwt_selection *selection = &trace->selection;
	struct window window = {selection->first_time,
				selection->last_time ? selection->last_time : UINT64_MAX};
	struct selection wanted = {.work.jobs = selection->jobs};

	/* One that holds all time is no window at all, and so needs no timestamps. */
	if (window.first || window.last != UINT64_MAX)
		wanted.window = window;
	stop_reading(trace);
	/* Finding a call takes passes of its own, which one selection needs only once. */
	if (trace->session.call.state == CALL_FOUND)
		return session_rewind(&trace->session);
	return session_select(&trace->session, &wanted);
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
	selected_call_free(&trace->session.call);

	struct hwt_error *error =
		take_options(&trace->selection, sizeof(trace->selection), selection);
	if (!error)
		error = check_selection(&trace->selection);
	if (!error)
		error = trace_go_to_start(trace);
	if (!error && trace->selection.call)
		error = error_for_library(call_select(&trace->session, trace->selection.call));
	trace->selection.call = NULL;
	if (error)
		trace->selection = (struct hwt_selection){0};
	return error;
}

static struct hwt_error *start_reading(struct hwt_trace *trace)
{
	uint32_t kinds = trace->selection.kinds ? trace->selection.kinds : USUAL_KINDS;
	struct hwt_error *error = trace_go_to_start(trace);

	if (!error)
		error = event_reader_new(&trace->session, &trace->threads, kinds, &trace->reader);
	if (error)
		stop_reading(trace);
	return error;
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
	struct statistics statistics = {0};
	struct hwt_error *error = counts_gather(&statistics, session, NULL, NULL);
	const struct loss_counts *losses = &statistics.losses.counts;

	counts->instructions = statistics.totals[TOTAL_INSTRUCTIONS];
	counts->branches = statistics.totals[TOTAL_BRANCHES];
	counts->gaps = loss_counts_errors(losses) + losses->of[LOSS_TRUNCATION] +
		       !!losses->of[LOSS_RECORDS] + loss_counts_rare(losses);
	counts->first_time = statistics.first_ns;
	counts->last_time = statistics.last_ns;
	statistics_free(&statistics);
	return error;
}

struct hwt_error *hwt_count(struct hwt_trace *trace, struct hwt_counts *counts)
{
	struct hwt_counts own = {.size = counts->size};
	if (own.size < sizeof(own.size))
		return error_new(HWT_ERROR_USAGE, "the counts' size is not set");

	struct hwt_error *error = trace_go_to_start(trace);
	if (!error)
		error = count_session(&trace->session, &own);
	memset(counts, 0, own.size);
	memcpy(counts, &own, MIN(own.size, sizeof(own)));
	return error;
}
