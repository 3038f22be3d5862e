/* The database of calls. docs/formats.md has its schema, and a break raises user_version. */
#include "analysis/stacks/call_timeline.h"
#include "output/export/sqlite_file.h"
#include "output/export/timeline_formats.h"
#include "output/plain_text.h"

/* The application's id is "hwtr". */
static const char schema[] =
	"PRAGMA application_id = 0x68777472;\n"
	"PRAGMA user_version = 1;\n"
	"CREATE TABLE metadata (key TEXT PRIMARY KEY, value);\n"
	"CREATE TABLE threads (id INTEGER PRIMARY KEY, pid INTEGER, tid INTEGER, name TEXT,\n"
	"  instructions INTEGER);\n"
	"CREATE TABLE symbols (id INTEGER PRIMARY KEY, name TEXT, binary TEXT, address INTEGER);\n"
	"CREATE TABLE calls (id INTEGER PRIMARY KEY, parent_id INTEGER REFERENCES calls,\n"
	"  thread_id INTEGER REFERENCES threads, symbol_id INTEGER REFERENCES symbols,\n"
	"  depth INTEGER, start INTEGER, end INTEGER, instructions INTEGER, ending TEXT,\n"
	"  guessed INTEGER, resumed INTEGER);\n"
	"CREATE TABLE gaps (thread_id INTEGER REFERENCES threads, start INTEGER, end INTEGER,\n"
	"  ip INTEGER, error TEXT);\n";

enum table_name {
	METADATA,
	THREADS,
	SYMBOLS,
	CALLS,
	GAPS,
	TABLE_COUNT,
};

static const char *const inserts[TABLE_COUNT] = {
	[METADATA] = "INSERT INTO metadata VALUES (?, ?)",
	[THREADS] = "INSERT INTO threads VALUES (?, ?, ?, ?, ?)",
	[SYMBOLS] = "INSERT INTO symbols VALUES (?, ?, ?, ?)",
	[CALLS] = "INSERT INTO calls VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
	[GAPS] = "INSERT INTO gaps VALUES (?, ?, ?, ?, ?)",
};

struct database {
	struct call_timeline timeline;
	struct sqlite_file file;
	sqlite3_stmt *inserts[TABLE_COUNT];
};

struct value {
	enum {
		VALUE_NULL,
		VALUE_NUMBER,
		/* One of our own constants. */
		VALUE_WORD,
		/* From the traced program. */
		VALUE_NAME,
	} kind;
	int64_t number;
	const char *text;
};

static struct value number(uint64_t value)
{
	return (struct value){VALUE_NUMBER, (int64_t)value, NULL};
}

static struct value number_or_null(uint64_t value)
{
	return value ? number(value) : (struct value){0};
}

static struct value word(const char *text)
{
	return (struct value){text ? VALUE_WORD : VALUE_NULL, 0, text};
}

static struct value name(const char *text)
{
	return (struct value){VALUE_NAME, 0, text};
}

/* Most clients refuse text that is not UTF-8. */
static int bind_name(struct sqlite_file *file, sqlite3_stmt *insert, int column, const char *text)
{
	json_t *plain = plain_text_json(text);
	char *copy = plain ? strdup(json_string_value(plain)) : NULL;

	json_decref(plain);
	return copy ? file->bind_text(insert, column, copy, -1, free) : SQLITE_NOMEM;
}

static int bind_value(struct sqlite_file *file, sqlite3_stmt *insert, int column,
		      const struct value *value)
{
	switch (value->kind) {
	case VALUE_NUMBER:
		return file->bind_int64(insert, column, value->number);
	case VALUE_WORD:
		return file->bind_text(insert, column, value->text, -1, SQLITE_STATIC);
	case VALUE_NAME:
		return bind_name(file, insert, column, value->text);
	default:
		return file->bind_null(insert, column);
	}
}

/* Does nothing once something has failed. */
static void insert_row(struct database *out, enum table_name table, const struct value *values,
		       int count)
{
	sqlite3_stmt *insert = out->inserts[table];
	int status = SQLITE_OK;
	if (out->timeline.error)
		return;

	for (int i = 0; i < count && status == SQLITE_OK; i++)
		status = bind_value(&out->file, insert, i + 1, &values[i]);
	if (status == SQLITE_OK)
		status = out->file.step(insert);
	out->timeline.error =
		status == SQLITE_NOMEM ? error_no_memory() : sqlite_file_check(&out->file, status);
	out->file.reset(insert);
}

#define INSERT(out, table, ...)                                                                    \
	insert_row(out, table, (struct value[]){__VA_ARGS__},                                      \
		   sizeof((struct value[]){__VA_ARGS__}) / sizeof(struct value))

static void add_call(struct call_timeline *timeline, uint32_t thread, const struct call_span *span,
		     struct clocks now, enum call_end how)
{
	INSERT((struct database *)timeline, CALLS, number(span->id), number_or_null(span->parent),
	       number(thread + 1), number(span->function->index + 1), number(span->depth),
	       number(call_timeline_position(timeline, span->start)),
	       number(call_timeline_position(timeline, now)),
	       number(now.instructions - span->start.instructions), word(call_end_name(how)),
	       number(span->is_guessed), number(span->is_resumed));
}

static void add_gap(struct call_timeline *timeline, uint32_t thread, const struct call_gap *gap)
{
	INSERT((struct database *)timeline, GAPS, number(thread + 1),
	       number(call_timeline_position(timeline, gap->start)),
	       number(call_timeline_position(timeline, gap->end)), number_or_null(gap->ip),
	       word(gap->fault ? fault_message(gap->fault) : NULL));
}

static void add_threads_and_symbols(struct database *out)
{
	vector_for_each(each, &out->timeline.calls.threads) {
		const struct call_thread *thread = *each;
		const struct task *task = &thread->context.task;
		INSERT(out, THREADS, number(thread->index + 1), number(task->pid),
		       number(task->tid), name(task->comm), number(thread->now.instructions));
	}
	vector_for_each(each, &out->timeline.calls.functions.all) {
		const struct function *function = *each;
		INSERT(out, SYMBOLS, number(function->index + 1), name(function->name),
		       name(function_binary(function)), number_or_null(function->address));
	}
}

static void add_metadata(struct database *out, const struct session *session,
			 const struct export_request *request)
{
	const struct call_timeline *timeline = &out->timeline;
	bool is_emulated = recording_is_emulated(session->recording);
	uint64_t errors = loss_counts_errors(&session->losses.counts);

	INSERT(out, METADATA, word("unit"), word(timeline->is_timed ? "ns" : "instructions"));
	INSERT(out, METADATA, word("emulated"), number(is_emulated));
	INSERT(out, METADATA, word("errors"), number(errors));
	INSERT(out, METADATA, word("min_duration"), number_or_null(timeline->min_duration));
	INSERT(out, METADATA, word("max_depth"), number_or_null(timeline->max_depth));
	if (is_emulated) {
		const char *notice = emulation_log_notice(session->recording);
		INSERT(out, METADATA, word("times"), word(notice));
		request->warn(notice);
	}
	if (!timeline->is_timed)
		request->warn(UNTIMED_NOTICE);
}

static struct hwt_error *create_tables(struct database *out)
{
	struct sqlite_file *file = &out->file;
	int status = file->exec(file->database, schema, NULL, NULL, NULL);

	for (size_t i = 0; i < TABLE_COUNT && status == SQLITE_OK; i++)
		status = file->prepare_v2(file->database, inserts[i], -1, &out->inserts[i], NULL);
	return sqlite_file_check(file, status);
}

struct hwt_error *sqlite_export(struct session *session, const struct export_request *request)
{
	struct database out = {.timeline = {.end = add_call,
					    .gap = add_gap,
					    .min_duration = request->min_duration,
					    .max_depth = request->max_depth}};
	struct hwt_error *error = sqlite_file_open(&out.file, request->path);

	if (!error)
		error = create_tables(&out);
	if (!error)
		error = call_timeline_survey(&out.timeline, session);
	if (!error) {
		add_metadata(&out, session, request);
		add_threads_and_symbols(&out);
		error = call_timeline_follow(&out.timeline, session);
	}
	if (!error)
		error = sqlite_file_commit(&out.file);
	sqlite_file_close(&out.file);
	call_timeline_free(&out.timeline);
	return error;
}
