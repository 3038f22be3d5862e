#include "image/dwarf/source_files.h"

#include "base/file.h"
#include "base/vector.h"

struct source_file {
	struct bytes contents;
	VECTOR(struct bytes) lines;
};

static void split_lines(struct source_file *file)
{
	for (size_t at = 0; at < file->contents.size;) {
		struct bytes line = {file->contents.data + at, file->contents.size - at};
		const uint8_t *end = memchr(line.data, '\n', line.size);
		if (end)
			line.size = end - line.data;
		if (!vector_push(&file->lines, line))
			return;
		at += line.size + 1;
	}
}

/* One that cannot be read has no lines. NULL when memory runs out. */
static const struct source_file *file_named(struct source_files *files, const char *path)
{
	struct source_file *file = table_get(&files->files, (uintptr_t)path, 0);
	if (file)
		return file;

	file = calloc(1, sizeof(*file));
	if (!file || !table_put(&files->files, (uintptr_t)path, 0, file)) {
		free(file);
		return NULL;
	}
	error_free(file_map(path, &file->contents));
	split_lines(file);
	return file;
}

struct bytes source_files_line(struct source_files *files, struct source_line source)
{
	const struct source_file *file =
		source.file && source.line ? file_named(files, source.file) : NULL;
	return file && source.line <= file->lines.count ? file->lines.items[source.line - 1]
							: (struct bytes){0};
}

void source_files_free(struct source_files *files)
{
	table_for_each(entry, &files->files) {
		struct source_file *file = entry->value;
		file_unmap(&file->contents);
		vector_free(&file->lines);
		free(file);
	}
	table_free(&files->files);
}
