#include "input/opening.h"

#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "base/file.h"
#include "input/inflate.h"
#include "input/spool.h"

/* One that the user adds to an archive comes later than a namesake in it. */
static const struct named_file *find(const struct recording *recording, const char *name)
{
	for (size_t i = recording->named_files.count; i--;)
		if (!strcmp(recording->named_files.items[i].name, name))
			return &recording->named_files.items[i];
	return NULL;
}

bool named_file_exists(const struct recording *recording, const char *name)
{
	return recording->names_are_packed ? find(recording, name) != NULL
					   : access(name, F_OK) == 0;
}

struct hwt_error *named_file_find(struct recording *recording, const char *name,
				  const char **stored_at)
{
	const struct named_file *file = find(recording, name);

	*stored_at = file && recording->names_are_packed ? file->stored_at : NULL;
	if (recording->names_are_packed)
		return file ? NULL : error_new(HWT_ERROR_FORMAT, "%s: is not in the archive", name);
	return (file && !file->stored_at) ||
			       vector_push(&recording->named_files, (struct named_file){name, NULL})
		       ? NULL
		       : error_no_memory();
}

struct hwt_error *named_file_map(struct recording *recording, const char *name,
				 const char **stored_at, struct bytes *contents)
{
	const char *path;
	struct hwt_error *error = named_file_find(recording, name, &path);

	if (stored_at)
		*stored_at = path;
	return error ? error : opening_map(recording, path ? path : name, contents);
}

struct recording *opening_begin(const char *path)
{
	struct recording *recording = calloc(1, sizeof(*recording));
	if (!recording)
		return NULL;

	recording->timebase = TIMEBASE_NS;
	recording->path = opening_format(recording, "%s", input_name(path));
	recording->pager = pager_new();
	if (!recording->path || !recording->pager) {
		recording_close(recording);
		return NULL;
	}
	return recording;
}

__attribute__((format(printf, 2, 0))) static const char *
format_list(struct recording *recording, const char *format, va_list arguments)
{
	char *text;
	int length = vasprintf(&text, format, arguments);
	if (length < 0)
		return NULL;
	const char *copy = arena_string(&recording->arena, text, length);
	free(text);
	return copy;
}

const char *opening_format(struct recording *recording, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	const char *text = format_list(recording, format, arguments);
	va_end(arguments);
	return text;
}

struct hwt_error *opening_warn(struct recording *recording, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	const char *text = format_list(recording, format, arguments);
	va_end(arguments);

	const char *line = text ? opening_format(recording, "%s: %s", recording->path, text) : NULL;
	return line && vector_push(&recording->warnings, line) ? NULL : error_no_memory();
}

static struct hwt_error *keep_mapped(struct recording *recording, struct bytes *contents)
{
	if (vector_push(&recording->mapped_files, *contents))
		return pager_add(recording->pager, *contents) ? NULL : error_no_memory();
	file_unmap(contents);
	return error_no_memory();
}

struct hwt_error *opening_map(struct recording *recording, const char *path, struct bytes *contents)
{
	struct hwt_error *error = file_map(path, contents);
	return error ? error : keep_mapped(recording, contents);
}

struct hwt_error *opening_map_fd(struct recording *recording, int fd, const char *name,
				 struct bytes *contents)
{
	struct hwt_error *error = file_map_fd(fd, name, contents);
	return error ? error : keep_mapped(recording, contents);
}

struct hwt_error *opening_map_input(struct recording *recording, const char *path,
				    struct bytes *mapped, struct bytes *contents)
{
	struct hwt_error *error = NULL;

	if (mapped && mapped->size) {
		*contents = *mapped;
		*mapped = (struct bytes){0};
	} else {
		error = inflate_map_input(path, contents);
	}
	if (!error && !contents->size)
		return error_new(HWT_ERROR_FORMAT, "%s: the file is empty", recording->path);
	return error ? error : keep_mapped(recording, contents);
}
