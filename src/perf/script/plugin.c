/* Puts a line before the --dlfilter plugin. */
#include "perf/script/printer.h"

static struct bytes instruction_of(struct printer *printer, const struct sample *sample)
{
	const struct mapping *mapping =
		history_mapping(printer->session->history, sample->context->task.space, sample->ip);
	size_t size =
		sample->ip ? code_instruction(printer, mapping, sample->ip, sample->isa).size : 0;

	return size ? (struct bytes){mapping_code(mapping, sample->ip).data, size}
		    : (struct bytes){0};
}

static bool passes(struct printer *printer, enum dlfilter_stage stage,
		   const struct dlfilter_subject *subject)
{
	bool keep = false;
	struct hwt_error *error = dlfilter_judge(printer->plugin, stage, subject, &keep);

	if (error)
		printer_fail(printer, error);
	return keep;
}

bool plugin_takes(struct printer *printer, const struct line *line, bool selected)
{
	const struct sample *sample = line->sample;
	const struct dlfilter_subject subject = {
		.sample = sample,
		.event = line->record ? line->record->event
				      : &printer->layouts.events.events[synthesized_index(sample)],
		.record = line->record,
		.id = line->record ? line->record->id
				   : synthesized_id(&printer->layouts.events,
						    printer->session->recording,
						    synthesized_index(sample)),
		.instruction = instruction_of(printer, sample),
		.address_has_symbol = line->layout->addr_has_symbol,
		.filtered = !selected,
	};

	/* What the plugin prints comes after the lines before. */
	printer_write(printer);
	return !printer->error && passes(printer, DLFILTER_EARLY, &subject) && selected &&
	       passes(printer, DLFILTER_LATE, &subject);
}
