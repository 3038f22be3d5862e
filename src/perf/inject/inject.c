#include "perf/inject/inject.h"

#include "input/perf/deferred_chains.h"
#include "input/perf/format.h"
#include "perf/inject/inject_events.h"
#include "perf/sample_raw.h"
#include "perf/sequence.h"
#include "writer/perf_bytes.h"

struct injector {
	struct sink sink;
	const struct session *session;
	struct injected_events events;
	struct perf_writer *writer;
	/* The writer's buffer, and where in it the record at hand begins. */
	struct text *out;
	size_t record_start;
	struct text call_chain;
	struct hwt_error *error;
};

static struct text *begin_record(struct injector *injector, uint32_t type, uint16_t misc)
{
	injector->out = perf_writer_next_record(injector->writer);
	injector->record_start = injector->out->size;
	put_record_header(injector->out, type, misc, 0);
	return injector->out;
}

static struct hwt_error *put_record_size(struct text *out, size_t start)
{
	size_t size = out->size - start;

	if (out->failed)
		return error_no_memory();
	if (size > UINT16_MAX)
		return error_new(HWT_ERROR_UNSUPPORTED,
				 "a record of %zu bytes is too long for perf.data", size);
	memcpy(out->data + start + offsetof(struct perf_event_header, size), &(uint16_t){size},
	       sizeof(uint16_t));
	return NULL;
}

static void end_record(struct injector *injector)
{
	if (!injector->sink.failed)
		injector->error = put_record_size(injector->out, injector->record_start);
	injector->sink.failed |= injector->error || perf_writer_has_stopped(injector->writer);
	if (injector->sink.failed)
		injector->out->size = injector->record_start;
}

static void put_if(struct text *out, uint64_t present, uint64_t value)
{
	if (present)
		put_u64(out, value);
}

static uint64_t thread_word(int32_t pid, int32_t tid)
{
	return (uint32_t)pid | (uint64_t)(uint32_t)tid << 32;
}

static void put_counted(struct text *out, const void *items, size_t count, size_t item_size)
{
	put_u64(out, count);
	put_bytes(out, items, count * item_size);
}

static void put_raw(struct text *out, const struct sample *sample,
		    const struct recording *recording)
{
	struct sample_raw raw;
	sample_raw_of(sample, recording, &raw);
	put_padded(out, &raw, sizeof(raw.size) + raw.size);
}

static void take_sample(struct sink *sink, const struct sample *sample)
{
	struct injector *injector = (struct injector *)sink;
	const struct written_event *event = injector->events.synthesized[synthesized_index(sample)];
	if (!event)
		return;

	uint64_t type = event->attr.sample_type;
	const struct context *context = sample->context;
	struct text *out = begin_record(injector, PERF_RECORD_SAMPLE,
					sample_cpu_mode(sample, injector->session->history));
	put_u64(out, event->ids->id);
	put_u64(out, sample->ip);
	put_u64(out, thread_word(context->task.pid, context->task.tid));
	put_if(out, type & PERF_SAMPLE_TIME, sample->time);
	put_if(out, type & PERF_SAMPLE_ADDR, sample->target);
	put_if(out, type & PERF_SAMPLE_CPU, (uint32_t)context->cpu);
	put_u64(out, sample->period);
	if (type & PERF_SAMPLE_CALLCHAIN)
		put_counted(out, sample->call_chain, sample->call_chain_size, sizeof(uint64_t));
	if (type & PERF_SAMPLE_RAW)
		put_raw(out, sample, injector->session->recording);
	if (type & PERF_SAMPLE_BRANCH_STACK)
		put_counted(out, sample->branch_stack, sample->branch_stack_size,
			    sizeof(struct branch_entry));
	end_record(injector);
}

static void take_fault(struct sink *sink, const struct fault_report *report)
{
	const uint32_t instruction_trace = 1, format_with_time = 1;
	struct injector *injector = (struct injector *)sink;
	const char *message = fault_message(report->fault);
	struct text *out = begin_record(injector, TOOL_RECORD_AUXTRACE_ERROR, 0);

	put_u32(out, instruction_trace);
	put_u32(out, report->fault);
	put_u32(out, report->cpu);
	put_u64(out, thread_word(report->pid, report->tid));
	put_u32(out, format_with_time);
	put_u64(out, report->ip);
	put_u64(out, report->time);
	put_padded(out, message, strlen(message) + 1);
	end_record(injector);
}

/* Deferred frames go into the sample itself, where readers of any age find them. */
static void put_with_whole_chain(struct injector *injector, struct record sample,
				 struct reader body)
{
	struct text *out = injector->out;
	struct bytes stored = sample.sample.call_chain;

	deferred_chains_join(injector->session->recording, &sample, 0, &injector->call_chain);
	out->failed |= injector->call_chain.failed;
	struct bytes chain = sample.sample.call_chain;
	size_t count = chain.size / sizeof(uint64_t) - (sample.sample.cookie ? 2 : 0);

	struct bytes before = read_bytes(&body, stored.data - sizeof(uint64_t) - body.next);
	read_bytes(&body, sizeof(uint64_t) + stored.size);
	put_bytes(out, before.data, before.size);
	put_counted(out, chain.data, count, sizeof(uint64_t));
	put_bytes(out, body.next, body.left);
}

static void copy_sample(struct injector *injector, const struct record *record)
{
	const struct written_event *event =
		injector->events
			.recorded[record->event - injector->session->recording->events.items];
	if (!event)
		return;

	struct reader body = perf_record_body(record->bytes);
	if (record->event->attr.sample_type & PERF_SAMPLE_IDENTIFIER)
		read_u64(&body);
	struct text *out = begin_record(injector, record->type, record->misc);
	put_u64(out, record->id && record->event->ids.size ? record->id : event->ids->id);
	if (record->sample.cookie)
		put_with_whole_chain(injector, *record, body);
	else
		put_bytes(out, body.next, body.left);
	end_record(injector);
}

/* It gets the ending of the file's first event in place of its own. */
static void copy_sideband(struct injector *injector, const struct record *record)
{
	const struct written_event *carrier = injector->events.all.items;
	uint64_t type = carrier->attr.sample_type;
	struct reader body = perf_record_body(record->bytes);
	struct text *out = begin_record(injector, record->type, record->misc);

	put_padded(out, body.next, body.left - record_trailer_size(record));
	put_if(out, type & PERF_SAMPLE_TID, thread_word(record->pid, record->tid));
	put_if(out, type & PERF_SAMPLE_TIME, record->time);
	put_if(out, type & PERF_SAMPLE_ID, carrier->ids->id);
	put_if(out, type & PERF_SAMPLE_STREAM_ID, carrier->ids->id);
	put_if(out, type & PERF_SAMPLE_CPU, (uint32_t)record->cpu);
	put_u64(out, carrier->ids->id);
	end_record(injector);
}

static bool is_about_trace(uint32_t type)
{
	return type == PERF_RECORD_AUX || type == PERF_RECORD_ITRACE_START ||
	       type == PERF_RECORD_AUX_OUTPUT_HW_ID;
}

static void take_record(struct sink *sink, moment_t index)
{
	struct injector *injector = (struct injector *)sink;
	struct record record;

	recording_record(injector->session->recording, index, &record);
	if (record.type == PERF_RECORD_SAMPLE)
		copy_sample(injector, &record);
	else if (!is_about_trace(record.type) && record.type != KERNEL_RECORD_CALLCHAIN_DEFERRED)
		copy_sideband(injector, &record);
}

static struct hwt_error *open_writer(struct injector *injector, const char *path)
{
	const struct recording *recording = injector->session->recording;
	const struct perf_writer_options options = {
		.path = path,
		.events = injector->events.all.items,
		.event_count = injector->events.all.count,
		.architecture = recording->origin.architecture,
		.cpu_description = recording->origin.cpu_description,
		.cpu_id = recording->origin.cpu_id,
		.command_line = recording->origin.command_line,
		.source = recording,
	};
	return perf_writer_open(&options, &injector->writer);
}

static struct hwt_error *write_file(struct injector *injector, struct session *session,
				    const struct inject_options *options)
{
	struct hwt_error *error = injected_events_init(&injector->events, session, options);
	if (!error)
		error = open_writer(injector, options->path);
	if (!error)
		error = sequence_run(session, &options->itrace, &injector->sink);
	if (error) {
		error_free(injector->error);
		return error;
	}
	return injector->error ? injector->error : perf_writer_finish_whole(injector->writer);
}

struct hwt_error *inject_write(struct session *session, const struct inject_options *options)
{
	if (!session->recording->events.count)
		return error_new(HWT_ERROR_UNSUPPORTED,
				 "%s: only a perf.data has the threads and mappings to inject into",
				 session->recording->path);

	struct injector injector = {
		.sink = {.sample = take_sample,
			 .fault = take_fault,
			 .record = take_record,
			 .time_grain = 1},
		.session = session,
	};
	struct hwt_error *error = write_file(&injector, session, options);
	perf_writer_free(injector.writer);
	injected_events_free(&injector.events);
	text_free(&injector.call_chain);
	return error;
}
