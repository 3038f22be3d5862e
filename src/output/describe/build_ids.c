#include "output/describe/build_ids.h"

#include "base/table.h"
#include "output/describe/record_text.h"
#include "process/history.h"

typedef VECTOR(struct recorded_binary) binaries;

static int compare_binaries(const void *left, const void *right)
{
	const struct recorded_binary *one = left, *other = right;
	int order = strcmp(one->path, other->path);
	return order ? order : memcmp(&one->build_id, &other->build_id, sizeof(one->build_id));
}

static void print_sorted(binaries *list, bool is_plain, FILE *out)
{
	vector_sort(list, compare_binaries);
	vector_for_each(binary, list) {
		if (binary > list->items && !compare_binaries(binary - 1, binary))
			continue;
		build_id_print(&binary->build_id, out);
		fprintf(out, "%*s ", 2 * (BUILD_ID_MAX_SIZE - binary->build_id.size), "");
		name_print(binary->path, is_plain, "\n", out);
	}
}

/* NULL if the record is no sample, or nothing is mapped where it lies. */
static struct image *image_hit(const struct recording *recording, struct history *history,
			       moment_t moment)
{
	if (recording_record_type(recording, moment) != PERF_RECORD_SAMPLE)
		return NULL;

	struct record record;
	recording_record(recording, moment, &record);
	struct task task = history_task(history, record.pid, record.tid, moment);
	const struct mapping *mapping = history_mapping(history, task.space, record.sample.ip);
	return mapping ? mapping->image : NULL;
}

/* These return false when memory runs out. */
static bool list_all(const struct recording *recording, binaries *list)
{
	vector_for_each(binary, &recording->binaries)
		if (!vector_push(list, *binary))
			return false;
	return true;
}

/* For a recording that has its build ids in the mappings, and no table of them. */
static bool list_mapped(const struct history *history, binaries *list)
{
	const struct image *image;

	for (size_t i = 0; (image = history_image(history, i)); i++) {
		struct recorded_binary binary = {image_name(image), *image_build_id(image), false};
		if (binary.build_id.size && !vector_push(list, binary))
			return false;
	}
	return true;
}

static bool list_hits(const struct recording *recording, struct history *history, binaries *list)
{
	struct table seen = {0};
	bool fits = true;

	for (moment_t moment = 0; fits && moment < recording->sideband.count; moment++) {
		struct image *image = image_hit(recording, history, moment);
		if (!image || table_get(&seen, (uintptr_t)image, 0))
			continue;
		struct recorded_binary binary = {image_name(image), *image_build_id(image), false};
		fits = table_put(&seen, (uintptr_t)image, 0, image) && vector_push(list, binary);
	}
	table_free(&seen);
	return fits;
}

/* A trace is not decoded for this, so any of its binaries may have been hit. */
static bool list_from(const struct recording *recording, struct history *history, binaries *list)
{
	if (!history)
		return list_all(recording, list);
	if (recording->kind != TRACE_NONE && !list_mapped(history, list))
		return false;
	return list->count || list_hits(recording, history, list);
}

struct hwt_error *build_ids_print(const struct recording *recording, bool with_hits, bool is_plain,
				  FILE *out)
{
	struct history *history = NULL;
	struct hwt_error *error = NULL;
	binaries list = {0};

	if (!recording->binaries.count || (with_hits && recording->kind == TRACE_NONE))
		error = history_build(recording, &(struct image_search){0}, &history);
	if (!error && !list_from(recording, history, &list))
		error = error_no_memory();
	if (!error)
		print_sorted(&list, is_plain, out);
	vector_free(&list);
	if (history)
		history_free(history);
	return error;
}
