#include "output/build_ids.h"

#include "base/table.h"
#include "output/record_text.h"
#include "process/history.h"

static void print_line(const struct build_id *id, const char *path, FILE *out)
{
	build_id_print(id, out);
	fprintf(out, "%*s %s\n", 2 * (BUILD_ID_MAX_SIZE - id->size), "", path);
}

/* Fills `hit` with the images, by their addresses. False when memory runs out. */
static bool find_hits(const struct recording *recording, struct history *history, struct table *hit)
{
	for (moment_t moment = 0; moment < recording->sideband.count; moment++) {
		if (recording_record_type(recording, moment) != PERF_RECORD_SAMPLE)
			continue;
		struct record record;
		recording_record(recording, moment, &record);
		struct task task = history_task(history, record.pid, record.tid, moment);
		const struct mapping *mapping =
			history_mapping(history, task.space, record.sample.ip);
		if (mapping && !table_put(hit, (uintptr_t)mapping->image, 0, mapping->image))
			return false;
	}
	return true;
}

static struct hwt_error *print_hits(const struct recording *recording, FILE *out)
{
	struct history *history = NULL;
	struct hwt_error *error = history_build(recording, &(struct image_search){0}, &history);
	if (error)
		return error;

	struct table hit = {0};
	if (!find_hits(recording, history, &hit))
		error = error_no_memory();
	struct image *image;
	for (size_t i = 0; !error && (image = history_image(history, i)); i++)
		if (table_get(&hit, (uintptr_t)image, 0))
			print_line(image_build_id(image), image_name(image), out);
	table_free(&hit);
	history_free(history);
	return error;
}

struct hwt_error *build_ids_print(const struct recording *recording, bool with_hits, FILE *out)
{
	if (!recording->binaries.count || (with_hits && recording->kind == TRACE_NONE))
		return print_hits(recording, out);

	vector_for_each(binary, &recording->binaries)
		print_line(&binary->build_id, binary->path, out);
	return NULL;
}
