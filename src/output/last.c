#include "output/last.h"

#include <inttypes.h>

#include "output/human_text.h"
#include "output/plain_text.h"

enum {
	NAME_COLUMN = 44,
	SOURCE_COLUMN = 74,
	MOST_INDENT = 12,
	MOST_LISTED_PROCESSES = 5,
	MOST_NOTES = 4,
};

/* What the answer lacks, or is unsure of, a sentence each. */
struct notes {
	const char *items[MOST_NOTES];
	size_t count;
};

static const char *note_on_outcome(const struct verdict *verdict, const struct recording *recording)
{
	if (verdict->stored || verdict->outcome >= OUTCOME_RUNNING)
		return NULL;
	return recording->process_ends.count
		       ? "only the command's signal or status is stored, and the trace has neither"
		       : "the recording has no stored ending, so the signal or status is unknown";
}

static const char *note_on_thread(const struct verdict *verdict)
{
	if (!verdict->thread)
		return "the trace has nothing of that thread";
	if (verdict->basis == BASIS_SWITCHES)
		return "the trace shows a fault as it does an interrupt, so the thread is told by the context switches";
	if (verdict->basis == BASIS_GUESS)
		return "the thread is a guess, as others ended alike: --tid shows another";
	if (verdict->basis == BASIS_NONE && verdict->outcome == OUTCOME_KILLED)
		return "no thread is seen to have caused the signal";
	return NULL;
}

static const char *note_on_departure(const struct verdict *verdict, const struct session *session)
{
	const struct departure *departure = verdict->departure;
	struct loss_counts losses = session_count_losses(session);

	if (!departure)
		return NULL;
	if (verdict->outcome >= OUTCOME_FAULT)
		return loss_counts_errors(&losses)
			       ? "a fault in a gap or in missing code is not seen"
			       : NULL;
	if (departure->precedes_loss ||
	    (departure->kind == DEPARTURE_LOST && !departure->is_unmapped))
		return "the thread's trace ends in a gap, so it may have gone on from here";
	return verdict->ends_early
		       ? "the thread went on from here untraced, so its very end is not shown"
		       : NULL;
}

static struct notes notes_on(const struct ending *ending, const struct session *session)
{
	const struct verdict *verdict = ending->verdicts.items;
	const char *const all[MOST_NOTES] = {
		note_on_outcome(verdict, session->recording), note_on_thread(verdict),
		note_on_departure(verdict, session),
		ending->scene.ends_before_handler
			? "the last calls and lines are those before the signal's handler ran"
			: NULL};
	struct notes notes = {0};

	for (size_t i = 0; i < MOST_NOTES; i++)
		if (all[i])
			notes.items[notes.count++] = all[i];
	return notes;
}

static uint64_t instructions_after(const struct verdict *verdict)
{
	return verdict->thread->thread->now.instructions - verdict->departure->when.instructions;
}

static void put_outcome(struct text *line, const struct verdict *verdict)
{
	static const char *const words[] = {
		[OUTCOME_UNKNOWN] = "ended",
		[OUTCOME_EXITED] = "exited",
		[OUTCOME_KILLED] = "was killed by a signal",
		[OUTCOME_RUNNING] = "had not ended when the recording did",
	};
	const struct process_end *stored = verdict->stored;

	text_printf(line, "%s %" PRId32 " (", verdict->is_command ? "Process" : "Child process",
		    verdict->task.pid);
	plain_text_append(line, verdict->process_name);
	if (!stored)
		text_printf(line, ") %s", words[verdict->outcome]);
	else if (stored->signal)
		text_printf(line, ") was killed by %s", signal_name(stored->signal).text);
	else
		text_printf(line, ") exited with status %" PRIu32, stored->status);
}

static void print_processes(struct text *line, const verdict_list *verdicts)
{
	const struct verdict *verdict = verdicts->items;

	for (size_t i = 0; i < MIN(verdicts->count, MOST_LISTED_PROCESSES); i++) {
		put_outcome(line, &verdicts->items[i]);
		text_puts(line, ".");
		print_line(line);
	}
	if (verdicts->count > MOST_LISTED_PROCESSES)
		printf("(%zu more processes: --json has all)\n",
		       verdicts->count - MOST_LISTED_PROCESSES);
	text_printf(line, "\nThread %" PRId32 " (", verdict->task.tid);
	plain_text_append(line, verdict->task.comm);
	text_puts(line, ")");
	if (verdict->threads > 1)
		text_printf(line, ", one of %zu,", verdict->threads);
}

static void put_bare_outcome(struct text *line, const struct verdict *verdict)
{
	int32_t cpu = verdict->thread->thread->context.cpu;

	if (verdict->outcome == OUTCOME_FAULT)
		printf("The last fault (%s) came %s instructions before the end of its trace.\n",
		       verdict->departure->exception,
		       format_count(instructions_after(verdict)).text);
	else
		puts("The trace shows no fault, so this is where it ends.");
	if (cpu >= 0)
		text_printf(line, "\nCPU %" PRId32, cpu);
	else
		text_puts(line, "\nThe CPU");
}

static void put_stop(struct text *line, const struct ending *ending)
{
	static const char *const words[] = {
		[DEPARTURE_SYSTEM_CALL] = "was last in a system call",
		[DEPARTURE_INTERRUPT] = "was stopped",
		[DEPARTURE_FAULT] = "was stopped",
		[DEPARTURE_UNTRACED] = "left the traced code",
		[DEPARTURE_LOST] = "was last seen",
		[DEPARTURE_CUT] = "was last seen",
	};
	const struct verdict *verdict = ending->verdicts.items;
	const struct scene *scene = &ending->scene;

	if (!scene->stack.count) {
		text_puts(line, " is not in the trace");
		if (verdict->stored && verdict->stored->tid)
			text_printf(line, ". It was stopped at 0x%" PRIx64,
				    verdict->stored->address);
		return;
	}

	const struct site *site =
		scene->ends_before_handler ? &scene->next : &scene->stack.items->site;
	text_printf(line, " %s",
		    scene->ends_before_handler ? "took a signal" : words[verdict->departure->kind]);
	if (site->has_address)
		text_printf(line, " at 0x%" PRIx64 "%s", site->address,
			    site->mapping ? "" : ", where there is no code");
	if (ending->instruction.size)
		text_printf(line, ", in `%s`", ending->instruction.data);
}

static void pad_to(struct text *line, size_t column)
{
	size_t width = text_width(line);
	text_printf(line, "%*s", (int)(width + 2 < column ? column - width : 2), "");
}

static void put_source(struct text *line, const struct place *place)
{
	if (place->source.line) {
		plain_text_append(line, short_file_name(place->source.file));
		text_printf(line, ":%" PRIu32, place->source.line);
	} else if (place->site.has_address) {
		text_printf(line, "0x%" PRIx64, place->site.address);
	}
}

/* NULL if there is none. */
static const struct image *image_of(const struct place *place)
{
	if (place->site.mapping)
		return place->site.mapping->image;
	return place->name && place->site.function ? place->site.function->image : NULL;
}

static void print_places(struct text *line, const char *title, const place_list *places)
{
	if (places->count)
		printf("\n%s:\n", title);
	vector_for_each(place, places) {
		text_puts(line, "  ");
		put_function_name(line, place->name ? place->name : "[no code]", SIZE_MAX);
		text_puts(line, place->is_inlined ? " [inlined]" : "");
		pad_to(line, NAME_COLUMN);
		put_source(line, place);
		pad_to(line, SOURCE_COLUMN);
		if (image_of(place))
			plain_text_append(line, short_file_name(image_name(image_of(place))));
		print_line(line);
		if (place->count > 1)
			printf("  (%" PRIu64 " such frames in a row)\n", place->count);
		if (place->omitted)
			printf("  (%" PRIu64 " more frames)\n", place->omitted);
		if (place->origin != ORIGIN_PLAIN && place != vector_last(places))
			puts(place->origin == ORIGIN_TRAP
				     ? "  (entered by an exception)"
				     : "  (entered with no call, as by a signal)");
	}
}

static void put_place(struct text *line, const struct place *place)
{
	text_printf(line, "0x%" PRIx64, place->site.address);
	if (!place->name)
		return;
	text_puts(line, " in ");
	put_function_name(line, place->name, SIZE_MAX);
}

static void print_stray(struct text *line, const struct ending *ending)
{
	const struct stray_return *stray = &ending->scene.stray;

	text_puts(line, "\n");
	put_function_name(line, stray->stack.items->site.function->name, SIZE_MAX);
	if (stray->target.has_address) {
		text_puts(line, " returned to ");
		put_place(line, &ending->stray_target);
		text_puts(line, ", which no call had pushed");
	} else {
		text_puts(line, " faulted as it returned, so its return address or stack is bad");
	}
	if (stray->instructions_since)
		text_printf(line, ", %s instructions before the end",
			    format_count(stray->instructions_since).text);
	text_puts(line, ".\nIt should have returned to ");
	put_place(line, &ending->stray_expected);
	text_puts(line, ".");
	print_line(line);
	print_places(line, "The stack before that return", &ending->stack_before_stray);
}

static void print_calls(struct text *line, const struct scene *scene)
{
	size_t outermost = SIZE_MAX;

	vector_for_each(call, &scene->calls)
		outermost = MIN(outermost, call->depth);
	if (scene->calls.count)
		puts("\nLast calls, oldest first:");
	vector_for_each(call, &scene->calls) {
		text_printf(line, "  %*s", 2 * (int)MIN(call->depth - outermost, MOST_INDENT), "");
		put_function_name(line, call->function->name, SIZE_MAX);
		pad_to(line, NAME_COLUMN);
		text_puts(line, call->has_ended ? "ended" : "");
		if (call->count > 1)
			text_printf(line, ", %" PRIu64 " times", call->count);
		print_line(line);
	}
}

struct hwt_error *ending_print(const struct ending *ending, const struct session *session)
{
	const struct verdict *verdict = ending->verdicts.items;
	struct notes notes = notes_on(ending, session);
	struct text line = {0};
	bool has_lines = ending->lines.count && ending->lines.items->source.line;

	if (verdict->outcome >= OUTCOME_FAULT)
		put_bare_outcome(&line, verdict);
	else
		print_processes(&line, &ending->verdicts);
	put_stop(&line, ending);
	text_puts(&line, ".");
	print_line(&line);

	/* Right after a stray return, the stack has nothing but its target. */
	if (!ending->stack_before_stray.count || ending->scene.stray.instructions_since)
		print_places(&line, "Stack, innermost first", &ending->stack);
	if (ending->stack_before_stray.count)
		print_stray(&line, ending);
	print_calls(&line, &ending->scene);
	print_places(&line, has_lines ? "Last lines, oldest first" : "Last blocks, oldest first",
		     &ending->lines);
	for (size_t i = 0; i < notes.count; i++)
		printf("%s(%s)\n", i ? "" : "\n", notes.items[i]);

	struct hwt_error *error = line.failed ? error_no_memory() : NULL;
	text_free(&line);
	return error;
}

static json_t *integer_or_null(bool is_known, json_int_t value)
{
	return is_known ? json_integer(value) : json_null();
}

static json_t *address_or_null(bool is_known, uint64_t address)
{
	return is_known ? json_sprintf("0x%" PRIx64, address) : json_null();
}

static json_t *place_json(const struct place *place)
{
	const struct image *image = image_of(place);

	return json_pack("{s:o, s:b, s:o, s:o, s:o, s:o}", "function",
			 json_text_or_null(place->name), "inlined", place->is_inlined, "address",
			 address_or_null(place->site.has_address, place->site.address), "binary",
			 json_text_or_null(image ? image_name(image) : NULL), "file",
			 json_text_or_null(place->source.line ? place->source.file : NULL), "line",
			 integer_or_null(place->source.line, place->source.line));
}

/* Consumes both, which can be NULL. */
static json_t *with_members(json_t *object, json_t *more)
{
	if (json_object_update_new(object, more) == 0)
		return object;
	json_decref(object);
	return NULL;
}

static json_t *stack_json(const place_list *places)
{
	static const char *const origins[] = {[ORIGIN_PLAIN] = "call",
					      [ORIGIN_TRAP] = "exception",
					      [ORIGIN_HANDLER] = "signal",
					      [ORIGIN_TRAMPOLINE] = "signal"};
	json_t *frames = json_array();

	vector_for_each(place, places) {
		json_t *more =
			json_pack("{s:s, s:I, s:I}", "entered_by", origins[place->origin], "count",
				  (json_int_t)place->count, "omitted", (json_int_t)place->omitted);
		frames = json_with_item(frames, with_members(place_json(place), more));
	}
	return frames;
}

static json_t *stray_json(const struct ending *ending)
{
	const struct stray_return *stray = &ending->scene.stray;

	if (!stray->stack.count)
		return json_null();
	return json_pack("{s:o, s:o, s:I, s:o}", "target",
			 stray->target.has_address ? place_json(&ending->stray_target)
						   : json_null(),
			 "expected", place_json(&ending->stray_expected), "instructions_since",
			 (json_int_t)stray->instructions_since, "stack",
			 stack_json(&ending->stack_before_stray));
}

static json_t *process_json(const struct verdict *verdict)
{
	static const char *const outcomes[] = {
		[OUTCOME_UNKNOWN] = "unknown", [OUTCOME_EXITED] = "exited",
		[OUTCOME_KILLED] = "killed",   [OUTCOME_RUNNING] = "running",
		[OUTCOME_FAULT] = "fault",     [OUTCOME_NO_FAULT] = "no_fault",
	};
	const struct process_end *stored = verdict->stored;
	uint32_t signal = stored ? stored->signal : 0;

	return json_pack("{s:s, s:o, s:o, s:o, s:o, s:o, s:b}", "outcome",
			 outcomes[verdict->outcome], "signal", integer_or_null(signal, signal),
			 "signal_name", json_text_or_null(signal ? signal_name(signal).text : NULL),
			 "status", integer_or_null(stored && !signal, stored ? stored->status : 0),
			 "pid", integer_or_null(verdict->task.pid > 0, verdict->task.pid),
			 "process", json_text_or_null(verdict->process_name), "is_command",
			 verdict->is_command);
}

static json_t *thread_json(const struct verdict *verdict)
{
	static const char *const bases[] = {
		[BASIS_NONE] = "none",	 [BASIS_RECORDER] = "recorder",
		[BASIS_TRACE] = "trace", [BASIS_SWITCHES] = "switches",
		[BASIS_GUESS] = "guess", [BASIS_SELECTION] = "selection",
	};
	int32_t cpu = verdict->thread ? verdict->thread->thread->context.cpu : -1;
	bool is_known = verdict->task.tid > 0;

	return json_pack("{s:o, s:o, s:o, s:I, s:s}", "tid",
			 integer_or_null(is_known, verdict->task.tid), "name",
			 json_text_or_null(is_known ? verdict->task.comm : NULL), "cpu",
			 integer_or_null(cpu >= 0, cpu), "of", (json_int_t)verdict->threads,
			 "basis", bases[verdict->basis]);
}

static json_t *stop_json(const struct ending *ending)
{
	static const char *const kinds[] = {
		[DEPARTURE_SYSTEM_CALL] = "system_call",
		[DEPARTURE_INTERRUPT] = "interrupt",
		[DEPARTURE_FAULT] = "fault",
		[DEPARTURE_UNTRACED] = "untraced",
		[DEPARTURE_LOST] = "lost",
		[DEPARTURE_CUT] = "end_of_trace",
	};
	const struct verdict *verdict = ending->verdicts.items;
	const struct scene *scene = &ending->scene;

	if (!scene->stack.count)
		return json_null();

	const struct site *site =
		scene->ends_before_handler ? &scene->next : &scene->stack.items->site;
	return json_pack(
		"{s:s, s:o, s:o, s:o, s:I}", "kind",
		scene->ends_before_handler ? "signal" : kinds[verdict->departure->kind], "address",
		address_or_null(site->has_address, site->address), "instruction",
		json_text_or_null(ending->instruction.size ? ending->instruction.data : NULL),
		"exception",
		json_text_or_null(verdict->outcome == OUTCOME_FAULT ? verdict->departure->exception
								    : NULL),
		"instructions_after", (json_int_t)instructions_after(verdict));
}

json_t *ending_json(const struct ending *ending, const struct session *session)
{
	const struct verdict *verdict = ending->verdicts.items;
	struct loss_counts losses = session_count_losses(session);
	struct notes notes = notes_on(ending, session);
	json_t *calls = json_array(), *lines = json_array(), *others = json_array();
	json_t *sentences = json_array();

	vector_for_each(call, &ending->scene.calls)
		calls = json_with_item(calls,
				       json_pack("{s:o, s:I, s:b, s:I}", "function",
						 plain_text_json(call->function->name), "depth",
						 (json_int_t)call->depth, "ended", call->has_ended,
						 "count", (json_int_t)call->count));
	vector_for_each(place, &ending->lines)
		lines = json_with_item(lines, place_json(place));
	for (size_t i = 1; i < ending->verdicts.count; i++)
		others = json_with_item(others, process_json(&ending->verdicts.items[i]));
	for (size_t i = 0; i < notes.count; i++)
		sentences = json_with_item(sentences, json_string(notes.items[i]));
	return with_members(process_json(verdict),
			    json_pack("{s:o, s:o, s:o, s:o, s:o, s:o, s:o, s:I, s:o}", "thread",
				      thread_json(verdict), "stop", stop_json(ending), "stack",
				      stack_json(&ending->stack), "stray_return",
				      stray_json(ending), "calls", calls, "lines", lines, "others",
				      others, "gaps", (json_int_t)loss_counts_errors(&losses),
				      "notes", sentences));
}
