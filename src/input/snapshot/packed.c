#include "input/snapshot/packed.h"

#include <inttypes.h>

#include "base/path.h"
#include "input/opening.h"

/* An entry is one of these letters, a text and a NUL. */
enum entry_kind {
	ENTRY_SNAPSHOT = 'S',
	ENTRY_BUFFER = 'B',
	ENTRY_TIMESTAMP_HZ = 'T',
	ENTRY_IMAGE = 'I',
	ENTRY_FILE = 'F',
};

static struct hwt_error *add_file(struct recording *recording, const char *name)
{
	int folder = (int)(strlen(recording->path) - strlen(PACKED_SNAPSHOT_INDEX));
	struct named_file file = {name,
				  opening_format(recording, "%.*s%zu", folder, recording->path,
						 recording->named_files.count)};

	return file.stored_at && vector_push(&recording->named_files, file) ? NULL
									    : error_no_memory();
}

static struct hwt_error *refuse(const struct recording *recording)
{
	return error_new(HWT_ERROR_FORMAT, "%s: is damaged", recording->path);
}

static struct hwt_error *read_entry(struct recording *recording, struct snapshot_request *request,
				    const char *entry)
{
	switch (*entry++) {
	case ENTRY_SNAPSHOT:
		request->path = entry;
		return NULL;
	case ENTRY_BUFFER:
		request->buffer = entry;
		return NULL;
	case ENTRY_TIMESTAMP_HZ:
		request->timestamp_hz = strtoull(entry, NULL, 10);
		return request->timestamp_hz <= TIMEBASE_MAX_HZ ? NULL : refuse(recording);
	case ENTRY_IMAGE:
		return vector_push(&request->images, entry) ? NULL : error_no_memory();
	case ENTRY_FILE:
		return add_file(recording, entry);
	default:
		return refuse(recording);
	}
}

struct hwt_error *packed_snapshot_read(struct recording *recording,
				       struct snapshot_request *request)
{
	struct bytes index = {0};
	struct hwt_error *error = opening_map(recording, recording->path, &index);

	request->path = NULL;
	recording->names_are_packed = true;
	for (struct reader reader = reader_of(index); !error && reader.left;)
		error = read_entry(recording, request, read_string(&reader));
	return error || request->path ? error : refuse(recording);
}

static bool note(struct recording *recording, enum entry_kind kind, const char *text)
{
	const char *entry = text ? opening_format(recording, "%c%s", kind, text) : NULL;
	return entry && vector_push(&recording->snapshot_settings, entry);
}

struct hwt_error *packed_snapshot_note(struct recording *recording,
				       const struct snapshot_request *request)
{
	bool ok = note(recording, ENTRY_SNAPSHOT, request->path) &&
		  (!request->buffer || note(recording, ENTRY_BUFFER, request->buffer)) &&
		  note(recording, ENTRY_TIMESTAMP_HZ,
		       opening_format(recording, "%" PRIu64, request->timestamp_hz));

	vector_for_each(image, &request->images)
		ok = ok && note(recording, ENTRY_IMAGE, *image);
	return ok ? NULL : error_no_memory();
}

static void write_entry(struct text *index, char kind, const char *text, const char *folder)
{
	if (folder && path_is_under(text, folder))
		text += strlen(folder) + 1;
	text_append(index, &kind, 1);
	text_append(index, text, strlen(text) + 1);
}

void packed_snapshot_write(const struct recording *recording, const char *folder,
			   struct text *index)
{
	vector_for_each(entry, &recording->snapshot_settings)
		write_entry(index, **entry, *entry + 1, folder);
	vector_for_each(file, &recording->named_files)
		write_entry(index, ENTRY_FILE, file->name, folder);
}
