#include "decode/missing.h"

struct missing_file {
	/* perf tries the file for a reason of its own, first at this time. */
	bool opened;
	uint64_t opened_ns;
	uint64_t visits, reports_allowed;
};

/* NULL when memory runs out. */
static struct missing_file *find_file(struct missing_files *missing, const struct image *image)
{
	struct missing_file *file = table_get(&missing->files, (uintptr_t)image, 0);
	if (file)
		return file;

	file = arena_alloc(&missing->arena, sizeof(*file));
	return file && table_put(&missing->files, (uintptr_t)image, 0, file) ? file : NULL;
}

/* Returns the image at the address, or NULL. */
static struct image *note_opening(struct missing_files *missing, space_t space, uint64_t address,
				  uint64_t ns)
{
	const struct mapping *mapping = history_mapping(missing->history, space, address);
	struct missing_file *file = mapping ? find_file(missing, mapping->image) : NULL;

	if (file && !file->opened) {
		file->opened = true;
		file->opened_ns = ns;
	}
	return mapping ? mapping->image : NULL;
}

static bool is_mmap(uint32_t type)
{
	return type == PERF_RECORD_MMAP || type == PERF_RECORD_MMAP2;
}

/* perf tries the files that the process has mapped so far, until one opens. */
static void note_vdso(struct missing_files *missing, const struct record *vdso, moment_t moment)
{
	enum {
		LOOK_BACK = 256
	};
	space_t space =
		history_task(missing->history, vdso->mmap.pid, vdso->mmap.tid, moment).space;

	for (moment_t i = moment - MIN(moment, LOOK_BACK); i < moment; i++) {
		if (!is_mmap(recording_record_type(missing->recording, i)))
			continue;
		struct record record;
		recording_record(missing->recording, i, &record);
		if (record.mmap.pid != vdso->mmap.pid || record.mmap.path[0] != '/')
			continue;
		struct image *image = note_opening(missing, space, record.mmap.start, vdso->time);
		if (image && !image_is_missing(image))
			return;
	}
}

static void note_openings(struct missing_files *missing)
{
	for (moment_t moment = 0; moment < missing->recording->sideband.count; moment++) {
		uint32_t type = recording_record_type(missing->recording, moment);
		if (type != PERF_RECORD_SAMPLE && !is_mmap(type))
			continue;

		struct record record;
		recording_record(missing->recording, moment, &record);
		if (type == PERF_RECORD_SAMPLE)
			note_opening(missing,
				     history_task(missing->history, record.pid, record.tid, moment)
					     .space,
				     record.sample.ip, record.time);
		else if (!strcmp(record.mmap.path, "[vdso]"))
			note_vdso(missing, &record, moment);
	}
	missing->knows_openings = true;
}

bool missing_files_report(struct missing_files *missing, const struct mark *fault)
{
	struct image *image = fault->fault.image;
	if (!image || !image_is_missing(image))
		return true;
	if (!missing->knows_openings)
		note_openings(missing);

	struct missing_file *file = find_file(missing, image);
	/* Without memory to count in, err on the side of reporting. */
	if (!file)
		return true;
	if (!file->visits) {
		uint64_t ns = fault->fault.time.ns;
		file->reports_allowed = file->opened && (!ns || file->opened_ns <= ns) ? 1 : 2;
	}
	return ++file->visits <= file->reports_allowed;
}

unsigned missing_files_limit(const struct missing_files *missing, const struct image *image)
{
	const struct missing_file *file = table_get(&missing->files, (uintptr_t)image, 0);
	return file ? file->reports_allowed : 0;
}

void missing_files_free(struct missing_files *missing)
{
	table_free(&missing->files);
	arena_free(&missing->arena);
}
