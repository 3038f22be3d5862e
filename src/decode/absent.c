#include "decode/absent.h"

#include <sys/mman.h>

#include "image/locate/locate.h"

static bool takes_process(const struct selection *selection, int32_t pid)
{
	vector_for_each(range, &selection->pids)
		if (pid >= range->first && pid <= range->last)
			return true;
	return !selection->pids.count;
}

/* The program or library that a record makes executable, or NULL. */
static struct image *code_mapped_by(const struct session *session, moment_t moment)
{
	uint32_t type = recording_record_type(session->recording, moment);
	if (type != PERF_RECORD_MMAP && type != PERF_RECORD_MMAP2)
		return NULL;

	struct record record;
	recording_record(session->recording, moment, &record);
	const struct mmap_record *mmap = &record.mmap;
	if (!(mmap->protection & PROT_EXEC) || is_jitdump_path(mmap->path) ||
	    !takes_process(&session->selection, mmap->pid))
		return NULL;

	space_t space = history_task(session->history, mmap->pid, mmap->tid, moment + 1).space;
	const struct mapping *mapping = history_mapping(session->history, space, mmap->start);
	struct image *image = mapping ? mapping->image : NULL;
	return image && (image->kind == IMAGE_VDSO ||
			 (image->kind == IMAGE_FILE && *image->name == '/'))
		       ? image
		       : NULL;
}

/* It goes by the files and not by the images' states, which depend on how far workers ran ahead. */
bool gaps_find_absent(struct gaps *gaps, const struct session *session)
{
	const struct recording *recording = session->recording;
	if (!gaps->code.count ||
	    (recording->trace_event && recording->trace_event->attr.exclude_user))
		return true;

	struct table seen = {0};
	bool fits = true;

	for (moment_t i = 0; fits && i < recording->sideband.count; i++) {
		struct image *image = code_mapped_by(session, i);
		if (!image || table_get(&seen, (uintptr_t)image, 0) ||
		    table_get(&gaps->code_by_image, (uintptr_t)image, 0))
			continue;
		fits = table_put(&seen, (uintptr_t)image, 0, image) &&
		       (!locate_is_hopeless(image) || vector_push(&gaps->absent, image));
	}
	table_free(&seen);
	return fits;
}
