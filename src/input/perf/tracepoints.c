#include "input/perf/tracepoints.h"

#include <ctype.h>

#include "base/table.h"
#include "input/opening.h"

struct tracepoint {
	const char *name;
	uint32_t next_pid_offset;
};

/* The rest of the line after the first `label`. Empty if there is none. */
static struct bytes text_after(struct bytes text, const char *label)
{
	size_t length = strlen(label);
	const uint8_t *found = text.size ? memmem(text.data, text.size, label, length) : NULL;
	if (!found)
		return (struct bytes){text.data, 0};

	const uint8_t *start = found + length;
	size_t left = text.data + text.size - start;
	const uint8_t *newline = memchr(start, '\n', left);
	return (struct bytes){start, newline ? (size_t)(newline - start) : left};
}

static uint32_t leading_number(struct bytes text)
{
	uint32_t value = 0;
	for (size_t i = 0; i < text.size && isdigit(text.data[i]); i++)
		value = value * 10 + (text.data[i] - '0');
	return value;
}

/* `format` is the text of the tracepoint's format file in tracefs. */
static bool add_tracepoint(struct recording *recording, struct table *by_id, const char *system,
			   struct bytes format)
{
	struct bytes name = text_after(format, "name: ");
	if (!name.size)
		return true;

	struct tracepoint *tracepoint = arena_alloc(&recording->arena, sizeof(*tracepoint));
	if (!tracepoint)
		return false;
	tracepoint->name = opening_format(recording, "%.255s:%.*s", system,
					  (int)MIN(name.size, 255), (const char *)name.data);
	if (!tracepoint->name)
		return false;
	if (!strcmp(tracepoint->name, "sched:sched_switch"))
		tracepoint->next_pid_offset =
			leading_number(text_after(text_after(format, " next_pid;"), "offset:"));
	return table_put(by_id, leading_number(text_after(format, "\nID: ")), 0, tracepoint);
}

static bool read_system(struct recording *recording, struct table *by_id, const char *system,
			struct reader *reader)
{
	for (uint32_t count = read_u32(reader); count && !reader->overrun; count--) {
		if (!add_tracepoint(recording, by_id, system, read_bytes(reader, read_u64(reader))))
			return false;
	}
	return true;
}

static void skip_preamble(struct reader *reader)
{
	/* The magic and the version; then the byte order, and the sizes of a long and a page. */
	read_string(reader);
	read_bytes(reader, 6);
	/* The named descriptions of ftrace's page header and event header. */
	for (int i = 0; i < 2; i++) {
		read_string(reader);
		read_bytes(reader, read_u64(reader));
	}
}

static void describe_events(struct recording *recording, const struct table *by_id)
{
	vector_for_each(event, &recording->events) {
		const struct tracepoint *tracepoint = table_get(by_id, event->attr.config, 0);
		if (event->attr.type != PERF_TYPE_TRACEPOINT || !tracepoint)
			continue;
		event->next_pid_offset = tracepoint->next_pid_offset;
		if (!event->name)
			event->name = tracepoint->name;
	}
}

struct hwt_error *tracepoints_read(struct recording *recording, struct reader *reader)
{
	skip_preamble(reader);
	struct table by_id = {0};
	bool enough_memory = read_system(recording, &by_id, "ftrace", reader);
	for (uint32_t count = read_u32(reader); count && enough_memory && !reader->overrun; count--)
		enough_memory = read_system(recording, &by_id, read_string(reader), reader);
	describe_events(recording, &by_id);
	table_free(&by_id);
	return enough_memory ? NULL : error_no_memory();
}
