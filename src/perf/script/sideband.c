/* --show-mmap-events and its kin: the sideband's records, as lines among the samples. */
#include "output/describe/record_text.h"
#include "perf/sampler.h"
#include "perf/script/printer.h"

struct thread_id {
	int32_t pid, tid;
};

/* The thread that the record is about, which need not be the one that caused it. */
static struct thread_id subject_of(const struct record *record)
{
	switch (record->type) {
	case PERF_RECORD_MMAP:
	case PERF_RECORD_MMAP2:
		return (struct thread_id){record->mmap.pid, record->mmap.tid};
	case PERF_RECORD_COMM:
		return (struct thread_id){record->comm.pid, record->comm.tid};
	case PERF_RECORD_FORK:
	case PERF_RECORD_EXIT:
		return (struct thread_id){record->task.pid, record->task.tid};
	case PERF_RECORD_NAMESPACES:
		return (struct thread_id){record->namespaces.pid, record->namespaces.tid};
	default:
		return (struct thread_id){record->pid, record->tid};
	}
}

/* As in perf, the name is the subject's, and the ids are those of the cause. */
static struct context context_of(const struct printer *printer, const struct record *record,
				 const struct event *event, moment_t moment)
{
	struct thread_id subject = subject_of(record);
	struct context context = {
		history_task(printer->session->history, subject.pid, subject.tid, moment + 1),
		event->attr.sample_id_all ? record->cpu : 0};

	context.task.pid = event->attr.sample_id_all ? record->pid : subject.pid;
	context.task.tid = event->attr.sample_id_all ? record->tid : subject.tid;
	return context;
}

static struct symbol symbol_at(const struct printer *printer, space_t space, uint64_t address)
{
	const struct mapping *mapping = history_mapping(printer->session->history, space, address);
	return mapping ? mapping_symbol(mapping, address) : (struct symbol){0};
}

static void put_record_text(struct printer *printer, const struct record *record, space_t space)
{
	struct text *text = &printer->out;
	char *data = NULL;
	size_t size = 0;
	FILE *stream = open_memstream(&data, &size);

	if (stream && record->type == PERF_RECORD_TEXT_POKE)
		record_text_print_poke(record, symbol_at(printer, space, record->text_poke.address),
				       stream);
	else if (stream)
		record_text_print(record, printer->options->is_for_terminal, stream);
	if (stream && !fclose(stream))
		text_append(text, data, size);
	else
		text->failed = true;
	free(data);
}

static void print_record(struct printer *printer, moment_t moment)
{
	const struct recording *recording = printer->session->recording;
	uint32_t type = recording_record_type(recording, moment);
	if (type >= 32 || !(printer->options->shown_records & 1U << type) ||
	    !recording->events.count)
		return;

	struct record record;
	recording_record(recording, moment, &record);
	const struct event *event = record.event ? record.event : recording->events.items;
	struct context context = context_of(printer, &record, event, moment);
	if (!selection_takes_cpu(printer->options->selection, context.cpu))
		return;

	line_put_record_start(printer, &printer->layouts.recorded[event - recording->events.items],
			      &context, &record);
	put_record_text(printer, &record, context.task.space);
	printer_write_if_full(printer);
}

void sideband_print_up_to(struct printer *printer, moment_t end)
{
	for (; printer->next_record < end && !printer->error; printer->next_record++)
		if (printer->options->shown_records)
			print_record(printer, printer->next_record);
}

void sideband_print_before_samples(struct printer *printer)
{
	const struct session *session = printer->session;
	bool stops_at_exit = session->decoder->time_is_optional && !session->recording->per_cpu;
	moment_t end = 0;

	while (sample_rules_of(session)->decodes_last && end < session->recording->sideband.count &&
	       !(stops_at_exit &&
		 recording_record_type(session->recording, end) == PERF_RECORD_EXIT))
		end++;
	sideband_print_up_to(printer, end);
}

void sideband_print_among_samples(struct printer *printer, moment_t moment)
{
	if (!sample_rules_of(printer->session)->decodes_last)
		sideband_print_up_to(printer, moment + 1);
}
