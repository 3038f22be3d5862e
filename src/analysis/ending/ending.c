#include "analysis/ending/ending.h"

/* The answer is whole without it, so a missing disassembler is no error. */
static void disassemble_next(struct ending *ending)
{
	const struct scene *scene = &ending->scene;
	struct disassembler disassembler = {0};
	struct instruction instruction;

	if (!scene->next.mapping || !scene->runs.count)
		return;

	enum isa isa = vector_last(&scene->runs)->block->isa;
	struct bytes code = mapping_code(scene->next.mapping, scene->next.address);
	if (isa_decode(&(struct instruction_decoder){0}, code, scene->next.address, isa,
		       &instruction))
		error_free(disassemble(&disassembler, (struct bytes){code.data, instruction.size},
				       scene->next.address, isa, &ending->instruction));
	disassembler_free(&disassembler);
}

static struct hwt_error *find_places(struct ending *ending, size_t limit)
{
	struct scene *scene = &ending->scene;
	struct inlines *inlines = &ending->inlines;

	if (scene->calls.count > limit) {
		memmove(scene->calls.items, scene->calls.items + scene->calls.count - limit,
			limit * sizeof(*scene->calls.items));
		scene->calls.count = limit;
	}
	disassemble_next(ending);
	ending->stray_target = place_of_site(inlines, scene->stray.target);
	ending->stray_expected = place_of_site(inlines, scene->stray.expected);

	bool fits = places_of_stack(inlines, &scene->stack, &ending->stack) &&
		    places_of_stack(inlines, &scene->stray.stack, &ending->stack_before_stray) &&
		    places_of_last_lines(inlines, scene, limit, &ending->lines);
	return fits && !ending->instruction.failed ? NULL : error_no_memory();
}

struct hwt_error *ending_find(struct ending *ending, struct session *session, uint32_t limit)
{
	struct departures *departures = &ending->departures;

	departures_init(departures, session);
	if (session->call.state != NO_CALL)
		return error_new(HWT_ERROR_USAGE,
				 "the run can end in any call, so none can be chosen");
	if (session->windows.count || (session->selection.cpus.count && !departures->is_bare))
		return error_new(HWT_ERROR_USAGE, "a thread's end can be at any time and on any "
						  "CPU, so neither can be chosen");

	struct hwt_error *error = calls_follow(&ending->calls, session, &departures->observer);
	if (!error && departures->observer.failed)
		error = error_no_memory();
	if (!error)
		error = verdicts_reach(&ending->verdicts, session, departures);
	if (error || !ending->verdicts.items->thread)
		return error;

	const struct verdict *verdict = ending->verdicts.items;
	error = scene_record(&ending->scene, &ending->calls, session, verdict->thread->thread,
			     verdict->departure, verdict->has_crashed && !verdict->ends_early);
	return error ? error
		     : find_places(ending,
				   limit ? MIN(limit, ENDING_MOST_LIMIT) : ENDING_USUAL_LIMIT);
}

void ending_free(struct ending *ending)
{
	vector_free(&ending->stack);
	vector_free(&ending->stack_before_stray);
	vector_free(&ending->lines);
	text_free(&ending->instruction);
	inlines_free(&ending->inlines);
	scene_free(&ending->scene);
	vector_free(&ending->verdicts);
	departures_free(&ending->departures);
	calls_free(&ending->calls);
}
