#include "output/stat.h"

#include <inttypes.h>
#include <jansson.h>

#include "output/gap_summary.h"
#include "output/plain_text.h"

struct grouped {
	char text[sizeof("18,446,744,073,709,551,615")];
};

/* With commas, whatever the locale. */
static struct grouped grouped(uint64_t value)
{
	char digits[sizeof(struct grouped)];
	int count = snprintf(digits, sizeof(digits), "%" PRIu64, value);
	struct grouped result = {0};

	for (int i = 0, length = 0; i < count; i++) {
		if (i && (count - i) % 3 == 0)
			result.text[length++] = ',';
		result.text[length++] = digits[i];
	}
	return result;
}

static void print_count(FILE *out, const char *name, uint64_t value)
{
	fprintf(out, "%-18s %15s\n", name, grouped(value).text);
}

static void print_span(const struct tally *tally, FILE *out)
{
	const uint64_t second = 1000000000;

	if (!tally->last_ns) {
		fprintf(out, "%-18s %15s\n", "time span", "no time");
		return;
	}
	fprintf(out, "%-18s %15s ns, from %" PRIu64 ".%09" PRIu64 " to %" PRIu64 ".%09" PRIu64 "\n",
		"time span", grouped(tally->last_ns - tally->first_ns).text,
		tally->first_ns / second, tally->first_ns % second, tally->last_ns / second,
		tally->last_ns % second);
}

static void print_faults(const struct tally *tally, FILE *out)
{
	if (tally->fault_count)
		fputs("\nThe first errors (script --itrace=e lists them all):\n", out);
	for (size_t i = 0; i < tally->fault_count; i++) {
		const struct placed_fault *fault = &tally->faults[i];
		fprintf(out, "  file offset %#" PRIx64 ", cpu %d, tid %d, ip %#" PRIx64 ": %s\n",
			fault->file_offset, fault->cpu, fault->tid, fault->ip,
			fault_message(fault->fault));
	}
}

static void print_threads(const struct tally *tally, FILE *out)
{
	if (!tally->threads.count ||
	    (tally->threads.count == 1 && tally->threads.items[0]->tid < 0))
		return;

	fprintf(out, "\n%8s %8s %17s %15s  %s\n", "pid", "tid", "instructions", "branches", "comm");
	vector_for_each(entry, &tally->threads) {
		const struct thread_tally *thread = *entry;
		fprintf(out, "%8d %8d %17s %15s  ", thread->pid, thread->tid,
			grouped(thread->counts.instructions).text,
			grouped(thread->counts.branches).text);
		plain_text_print(thread->comm, out);
		fputc('\n', out);
	}
}

static struct hwt_error *print_gaps(const struct gaps *gaps, FILE *out)
{
	struct text text = {0};

	gap_summary_text(gaps, &text);
	struct hwt_error *error = text.failed ? error_no_memory() : NULL;
	if (!error && text.size)
		fprintf(out, "\nThe trace has gaps:\n%.*s", (int)text.size, text.data);
	text_free(&text);
	return error;
}

struct hwt_error *stat_print(const struct tally *tally, const struct gaps *gaps, FILE *out)
{
	print_count(out, "instructions", tally->total.instructions);
	print_count(out, "taken branches", tally->total.branches);
	print_count(out, "trace begins", tally->trace_begins);
	print_count(out, "trace ends", tally->trace_ends);
	print_count(out, "trace bytes", tally->trace_bytes);
	print_span(tally, out);
	if (tally->emulated)
		fputs("  (" EMULATED_NOTICE ")\n", out);
	print_count(out, "errors", tally->missing_code + tally->damaged);
	if (tally->fault_count) {
		print_count(out, "  missing code", tally->missing_code);
		print_count(out, "  damaged trace", tally->damaged);
	}
	print_count(out, "overflows", tally->overflows);
	print_count(out, "truncated buffers", tally->truncations);
	print_count(out, "lost records", tally->lost_records);
	print_threads(tally, out);
	print_faults(tally, out);
	return print_gaps(gaps, out);
}

static json_t *count_json(uint64_t value)
{
	return json_integer((json_int_t)MIN(value, INT64_MAX));
}

static json_t *time_json(uint64_t ns)
{
	return ns ? count_json(ns) : json_null();
}

static json_t *threads_json(const struct tally *tally)
{
	json_t *threads = json_array();

	vector_for_each(entry, &tally->threads) {
		const struct thread_tally *thread = *entry;
		json_t *object = json_pack("{si si so so so}", "pid", thread->pid, "tid",
					   thread->tid, "comm", plain_text_json(thread->comm),
					   "instructions", count_json(thread->counts.instructions),
					   "branches", count_json(thread->counts.branches));
		if (json_array_append_new(threads, object) < 0) {
			json_decref(threads);
			return NULL;
		}
	}
	return threads;
}

struct hwt_error *stat_print_json(const struct tally *tally, const struct gaps *gaps, FILE *out)
{
	const struct {
		const char *key;
		json_t *value;
	} members[] = {
		{"instructions", count_json(tally->total.instructions)},
		{"branches", count_json(tally->total.branches)},
		{"errors", count_json(tally->missing_code + tally->damaged)},
		{"missing_code", count_json(tally->missing_code)},
		{"damaged", count_json(tally->damaged)},
		{"overflows", count_json(tally->overflows)},
		{"truncated_buffers", count_json(tally->truncations)},
		{"lost_records", count_json(tally->lost_records)},
		{"trace_begins", count_json(tally->trace_begins)},
		{"trace_ends", count_json(tally->trace_ends)},
		{"trace_bytes", count_json(tally->trace_bytes)},
		{"first_ns", time_json(tally->first_ns)},
		{"last_ns", time_json(tally->last_ns)},
		{"emulated", json_boolean(tally->emulated)},
		{"threads", threads_json(tally)},
		{"missing", gap_summary_json(gaps)},
		{"also_absent", gap_summary_absent_json(gaps)},
	};
	json_t *object = json_object();
	bool complete = true;

	for (size_t i = 0; i < ARRAY_SIZE(members); i++)
		complete &= json_object_set_new(object, members[i].key, members[i].value) == 0;

	char *text = complete ? json_dumps(object, JSON_INDENT(2)) : NULL;
	json_decref(object);
	if (!text)
		return error_no_memory();
	fprintf(out, "%s\n", text);
	free(text);
	return NULL;
}
