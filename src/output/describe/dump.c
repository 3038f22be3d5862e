#include "output/describe/dump.h"

#include <inttypes.h>

#include "input/perf/walk.h"
#include "output/describe/dump_tool.h"
#include "output/describe/record_text.h"
#include "protocol/protocols.h"

struct dump {
	const struct recording *recording;
	const struct dump_ops *ops;
	void *state;
	/* It ends the listing. */
	struct hwt_error *error;
};

static void print_trace(struct dump *dump, struct bytes trace, FILE *out)
{
	const struct recording *recording = dump->recording;
	if (!trace.size || dump->error)
		return;
	if (dump->ops->list) {
		dump->error = dump->ops->list(recording, dump->state, trace, out);
		return;
	}
	const char *kind = protocol_of(recording->kind)->name;
	fprintf(out, "  %zu bytes of %s trace, whose packets hwtrace does not list\n", trace.size,
		kind ? kind : "unknown");
}

/* The fields that any of the kernel's records can carry. */
static void print_context(const struct record *record, FILE *out)
{
	if (record->time)
		fprintf(out, "%" PRIu64 ".%09" PRIu64 " ", record->time / 1000000000,
			record->time % 1000000000);
	if (record->cpu != -1)
		fprintf(out, "[%03d] ", record->cpu);
	if (record->tid != -1)
		fprintf(out, "%d/%d ", record->pid, record->tid);
}

static void print_counters(const struct recording *recording, const struct record *record,
			   FILE *out)
{
	for (size_t i = 0; i < record->sample.counter_count; i++) {
		struct counter_reading reading = record_counter(recording, record, i);
		fprintf(out, "  counter: %s %" PRIu64 "\n",
			reading.event ? reading.event->name : "unknown", reading.value);
	}
}

static void print_call_chain(struct bytes entries, FILE *out)
{
	for (struct reader chain = reader_of(entries); chain.left;)
		fprintf(out, "  call chain: %016" PRIx64 "\n", read_u64(&chain));
}

static void print_stacks(const struct sample_record *sample, FILE *out)
{
	print_call_chain(sample->call_chain, out);
	for (struct reader stack = reader_of(sample->branch_stack); stack.left;) {
		uint64_t from = read_u64(&stack);
		uint64_t to = read_u64(&stack);
		fprintf(out, "  branch: %016" PRIx64 " -> %016" PRIx64 " flags: %#" PRIx64 "\n",
			from, to, read_u64(&stack));
	}
}

static void print_sample(struct dump *dump, const struct record *record, FILE *out)
{
	const struct sample_record *sample = &record->sample;
	uint64_t type = record->event->attr.sample_type;

	fprintf(out, "PERF_RECORD_SAMPLE %s period: %" PRIu64, record->event->name, sample->period);
	if (type & PERF_SAMPLE_IP)
		fprintf(out, " ip: %#" PRIx64, sample->ip);
	if (type & PERF_SAMPLE_ADDR)
		fprintf(out, " addr: %#" PRIx64, sample->address);
	if (type & PERF_SAMPLE_WEIGHT_TYPE)
		fprintf(out, " weight: %" PRIu64, sample->weight);
	if (type & PERF_SAMPLE_DATA_SRC)
		fprintf(out, " data_src: %#" PRIx64, sample->data_source);
	if (type & PERF_SAMPLE_RAW)
		fprintf(out, " raw size: %zu", sample->raw.size);
	if (record->event->next_pid_offset)
		fprintf(out, " next_pid: %d", sample->next_pid);
	if (type & PERF_SAMPLE_AUX)
		fprintf(out, " aux size: %zu", sample->aux.size);
	fputc('\n', out);
	print_counters(dump->recording, record, out);
	print_stacks(sample, out);
	print_trace(dump, sample->aux, out);
}

static void print_kernel_record(struct dump *dump, struct bytes bytes, FILE *out)
{
	struct record record;
	if (!record_parse(dump->recording, bytes, &record)) {
		fprintf(out, "PERF_RECORD_%s (malformed)\n", record_type_name(record.type));
		return;
	}
	print_context(&record, out);
	if (record.type == PERF_RECORD_SAMPLE)
		print_sample(dump, &record, out);
	else if (record.type == PERF_RECORD_LOST_SAMPLES)
		fprintf(out, "PERF_RECORD_LOST_SAMPLES lost %" PRIu64 "\n", record.lost);
	else
		record_text_print(&record, true, out);
	if (record.type == KERNEL_RECORD_CALLCHAIN_DEFERRED)
		print_call_chain(record.deferred.frames, out);
}

static void print_record(struct dump *dump, const struct file_record *record, FILE *out)
{
	pager_note(dump->recording->pager, record->bytes.data);
	fprintf(out, "%s0x%" PRIx64 " [%#zx]: ", record->unpacked ? "unpacked+" : "",
		record->offset, record->bytes.size);
	if (record->type < TOOL_RECORD_FIRST) {
		print_kernel_record(dump, record->bytes, out);
		return;
	}
	dump_tool_record(record, out);
	if (record->type == TOOL_RECORD_AUXTRACE)
		print_trace(dump, record->payload, out);
}

static void print_part(struct dump *dump, const struct perf_part *part, FILE *out)
{
	if (part->name)
		fprintf(out, "\n%s:\n", part->name);
	struct perf_walk walk = perf_walk_of(part);
	for (struct file_record record;
	     !dump->error && !ferror(out) && perf_walk_next(&walk, &record);)
		print_record(dump, &record, out);
}

/* For input that has no records. */
static void print_queues(struct dump *dump, FILE *out)
{
	vector_for_each(queue, &dump->recording->queues) {
		vector_for_each(buffer, &queue->buffers)
			print_trace(dump, buffer->bytes, out);
	}
}

static struct hwt_error *print_all(struct dump *dump, FILE *out)
{
	if (dump->recording->perf_file) {
		vector_for_each(part, &dump->recording->perf_file->parts)
			print_part(dump, part, out);
	} else {
		print_queues(dump, out);
	}
	if (dump->error)
		return dump->error;
	if (dump->ops->finish)
		dump->ops->finish(dump->state, out);
	return fflush(out) || ferror(out) ? error_os("cannot write the output") : NULL;
}

struct hwt_error *dump_print(const struct recording *recording, FILE *out)
{
	const struct dump_ops *ops = &protocol_of(recording->kind)->dump;
	struct dump dump = {.recording = recording, .ops = ops};
	struct hwt_error *error = ops->open ? ops->open(recording, &dump.state) : NULL;
	if (!error)
		error = print_all(&dump, out);
	if (ops->close)
		ops->close(dump.state);
	return error;
}
