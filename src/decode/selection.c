#include "decode/selection.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "base/line_reader.h"

#define FILE_PREFIX "file://"

static bool id_list_takes(const id_list *list, int32_t id)
{
	vector_for_each(range, list)
		if (id >= range->first && id <= range->last)
			return true;
	return !list->count;
}

bool name_list_has(const name_list *list, const char *name)
{
	for (size_t i = 0; i < list->count; i++)
		if (!strcmp(list->items[i], name))
			return true;
	return false;
}

bool selection_takes_cpu(const struct selection *selection, int32_t cpu)
{
	return cpu < 0 || id_list_takes(&selection->cpus, cpu);
}

bool selection_takes(const struct selection *selection, const struct context *context)
{
	const struct task *task = &context->task;

	return selection_takes_cpu(selection, context->cpu) &&
	       id_list_takes(&selection->pids, task->pid) &&
	       id_list_takes(&selection->tids, task->tid) &&
	       (!selection->comms.count ||
		(task->comm && name_list_has(&selection->comms, task->comm)));
}

void name_list_free(name_list *list)
{
	for (size_t i = 0; i < list->count; i++)
		free(list->items[i]);
	vector_free(list);
}

void selection_free(struct selection *selection)
{
	vector_free(&selection->cpus);
	vector_free(&selection->pids);
	vector_free(&selection->tids);
	name_list_free(&selection->comms);
}

/* -1 is the id of whatever is unknown. */
static bool read_id(const char **text, int32_t *id)
{
	if (!isdigit((unsigned char)(*text)[**text == '-']))
		return false;

	char *end;
	long long value = strtoll(*text, &end, 10);
	*text = end;
	*id = (int32_t)value;
	return value >= -1 && value <= INT32_MAX;
}

static bool read_range(const char **text, struct id_range *range)
{
	if (!read_id(text, &range->first))
		return false;
	range->last = range->first;
	if (**text != '-')
		return true;
	++*text;
	return read_id(text, &range->last) && range->first <= range->last;
}

struct hwt_error *id_list_parse(const char *text, id_list *list)
{
	list->count = 0;
	do {
		struct id_range range;
		if (!read_range(&text, &range) || (*text && *text != ','))
			return error_new(HWT_ERROR_USAGE,
					 "expected numbers and rising ranges, as in 0-3,8");
		if (!vector_push(list, range))
			return error_no_memory();
	} while (*text++);
	return NULL;
}

static struct hwt_error *add_name(name_list *list, const char *name, size_t length)
{
	char *copy = strndup(name, length);
	if (copy && vector_push(list, copy))
		return NULL;
	free(copy);
	return error_no_memory();
}

static struct hwt_error *add_lines(name_list *list, const char *path)
{
	struct line_reader lines;
	struct hwt_error *error = NULL;

	line_reader_open_any(&lines, path);
	for (const char *line; !error && (line = line_reader_next(&lines));)
		error = add_name(list, line, strlen(line));
	return line_reader_finish(&lines, error);
}

static struct hwt_error *add_item(name_list *list, const char *item, size_t length)
{
	if (strncmp(item, FILE_PREFIX, strlen(FILE_PREFIX)) != 0)
		return add_name(list, item, length);

	char *path = strndup(item + strlen(FILE_PREFIX), length - strlen(FILE_PREFIX));
	struct hwt_error *error = path ? add_lines(list, path) : error_no_memory();
	free(path);
	return error;
}

struct hwt_error *name_list_parse(const char *text, name_list *list)
{
	name_list_free(list);
	while (*(text += strspn(text, ","))) {
		size_t length = strcspn(text, ",");
		struct hwt_error *error = add_item(list, text, length);
		if (error)
			return error;
		text += length;
	}
	return list->count ? NULL : error_new(HWT_ERROR_USAGE, "give at least one name");
}
