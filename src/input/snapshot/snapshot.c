#include "input/snapshot/snapshot.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <strings.h>
#include <unistd.h>

#include "base/limits.h"
#include "base/nearest.h"
#include "base/path.h"
#include "input/opening.h"
#include "input/snapshot/memory.h"
#include "input/spool.h"

/* What to open: first as an archive's index has it, and then with the user's options on top. */
struct snapshot_request {
	const char *path, *buffer;
	uint64_t timestamp_hz;
	VECTOR(const char *) images;
};

/* An entry is one of these letters, a text and a NUL. */
enum index_entry {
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

/* Reads the index that the recording's path names. From then on only its files can be opened. */
static struct hwt_error *packed_snapshot_read(struct recording *recording,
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

static bool note(struct recording *recording, enum index_entry kind, const char *text)
{
	const char *entry = text ? opening_format(recording, "%c%s", kind, text) : NULL;
	return entry && vector_push(&recording->snapshot_settings, entry);
}

/* Keeps the request with the recording, in case that gets packed. */
static struct hwt_error *packed_snapshot_note(struct recording *recording,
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

#define INDEX_NAME "snapshot.ini"

struct snapshot {
	struct recording *recording;
	const struct snapshot_ops *ops;
	const struct snapshot_request *options;
	VECTOR(struct snapshot_device) devices;
	int32_t core_count, source_count;
	struct ini_file metadata;
	/* Of the buffers that hold instruction trace, with commas between. NULL if none. */
	const char *buffer_names;
	bool found_buffer;
	struct snapshot_dumps dumps;
};

static bool is_called(const char *path, const char *name)
{
	const char *slash = strrchr(path, '/');
	return !strcmp(slash ? slash + 1 : path, name);
}

bool is_snapshot(const char *path)
{
	char index[PATH_MAX];
	int length = snprintf(index, sizeof(index), "%s/" INDEX_NAME, path);

	return is_called(path, INDEX_NAME) || is_called(path, PACKED_SNAPSHOT_INDEX) ||
	       ((size_t)length < sizeof(index) && access(index, F_OK) == 0);
}

static const char *value_or_empty(const struct ini_section *section, const char *key)
{
	const struct ini_entry *entry = ini_find(section, key);
	return entry ? entry->value : "";
}

static struct hwt_error *read_device(struct recording *recording, const char *path,
				     struct snapshot_device *device)
{
	const struct ini_section *section;
	const struct ini_entry *name;

	*device = (struct snapshot_device){.cpu = -1, .source = -1};
	struct hwt_error *error = ini_read(recording, path, &device->file);
	if (!error)
		error = ini_require_section(&device->file, "device", &section);
	if (!error)
		error = ini_require(section, "name", &name);
	if (error)
		return error;

	device->name = name->value;
	device->class = value_or_empty(section, "class");
	device->type = value_or_empty(section, "type");
	return NULL;
}

static struct hwt_error *add_device(struct snapshot *snapshot, const struct ini_section *list,
				    const struct ini_entry *entry)
{
	if (snapshot->devices.count == LIMIT_SNAPSHOT_DEVICES)
		return ini_error(list, entry->line, "more than the limit of %d devices",
				 LIMIT_SNAPSHOT_DEVICES);

	const char *path = ini_path(snapshot->recording, list, ini_text(entry->value));
	if (!path)
		return error_no_memory();

	struct snapshot_device device;
	struct hwt_error *error = read_device(snapshot->recording, path, &device);
	if (error)
		return error->code == HWT_ERROR_OS ? ini_locate(error, list, entry->line) : error;
	if (!strcasecmp(device.class, "core"))
		device.cpu = snapshot->core_count++;
	else
		device.holds_code = true;
	return vector_push(&snapshot->devices, device) ? NULL : error_no_memory();
}

static struct hwt_error *read_devices(struct snapshot *snapshot, const struct ini_file *index)
{
	const struct ini_section *list;
	struct hwt_error *error = ini_require_section(index, "device_list", &list);

	for (const struct ini_entry *entry = error ? NULL : list->entries; entry && !error;
	     entry = entry->next) {
		if (*entry->value)
			error = add_device(snapshot, list, entry);
	}
	return error;
}

static struct hwt_error *read_metadata(struct snapshot *snapshot, const struct ini_file *index)
{
	const struct ini_section *trace;
	const struct ini_entry *entry;
	struct hwt_error *error = ini_require_section(index, "trace", &trace);
	if (!error)
		error = ini_require(trace, "metadata", &entry);
	if (error)
		return error;

	const char *path = ini_path(snapshot->recording, trace, ini_text(entry->value));
	return path ? ini_read(snapshot->recording, path, &snapshot->metadata) : error_no_memory();
}

static struct hwt_error *read_timestamp_rate(struct snapshot *snapshot)
{
	const struct ini_section *section = ini_section(&snapshot->metadata, "timestamp");
	uint64_t hz = snapshot->options->timestamp_hz;
	struct hwt_error *error =
		hz ? NULL
		   : ini_number(section, ini_find(section, "frequency"), TIMEBASE_MAX_HZ, &hz);

	snapshot->recording->timed = !error && hz;
	if (snapshot->recording->timed)
		snapshot->recording->timebase = timebase_of_rate(hz);
	return error;
}

static struct snapshot_device *find_device(struct snapshot *snapshot, struct bytes name)
{
	vector_for_each(device, &snapshot->devices) {
		if (ini_is(name, device->name))
			return device;
	}
	return NULL;
}

static bool lists(const char *list, const char *name)
{
	for (struct bytes item; ini_next_item(&list, &item);) {
		if (ini_is(item, name))
			return true;
	}
	return false;
}

/* NULL if the snapshot does not say. */
static struct snapshot_device *core_of(struct snapshot *snapshot,
				       const struct snapshot_device *source)
{
	const struct ini_section *section = ini_section(&snapshot->metadata, "core_trace_sources");

	ini_for_each(entry, section ? section->entries : NULL) {
		if (lists(entry->value, source->name))
			return find_device(snapshot, ini_bare_key(entry));
	}
	return NULL;
}

/* Without a [source_buffers] section, every source feeds every buffer. */
static bool feeds(const struct snapshot *snapshot, const struct snapshot_device *source,
		  const char *buffer)
{
	const struct ini_section *section = ini_section(&snapshot->metadata, "source_buffers");

	if (!snapshot->ops->is_source(source->type))
		return false;
	ini_for_each(entry, section ? section->entries : NULL) {
		bool is_data_trace = strcasestr(entry->key, "stream:1");

		if (!is_data_trace && ini_is(ini_bare_key(entry), source->name) &&
		    lists(entry->value, buffer))
			return true;
	}
	return !section;
}

#define TOO_MANY_SOURCES "%s: has more than the limit of %d trace sources"

static struct hwt_error *add_source(struct snapshot *snapshot, struct snapshot_device *device)
{
	const char *path = snapshot->recording->path;
	struct snapshot_device *core = core_of(snapshot, device);

	if (snapshot->source_count == LIMIT_SNAPSHOT_SOURCES)
		return error_reword(error_new(HWT_ERROR_UNSUPPORTED,
					      TOO_MANY_SOURCES "; choose a buffer with --buffer",
					      path, LIMIT_SNAPSHOT_SOURCES),
				    TOO_MANY_SOURCES, path, LIMIT_SNAPSHOT_SOURCES);
	/* A source without a core can have traced the code of any. */
	vector_for_each(any, &snapshot->devices)
		any->holds_code |= !core || any == core;
	if (core && core->cpu < 0)
		core->cpu = snapshot->core_count++;
	device->source = snapshot->source_count++;
	return snapshot->ops->add_source(snapshot->recording, device, core);
}

static struct hwt_error *connect_source(struct snapshot *snapshot, struct snapshot_device *device,
					const char *buffer, struct trace_queue *queue)
{
	struct hwt_error *error = device->source < 0 ? add_source(snapshot, device) : NULL;

	if (error || snapshot->ops->connect(snapshot->recording, queue, device->source))
		return error;
	return opening_warn(
		snapshot->recording,
		"%s is left out, as its bytes in %s cannot be told from another source's",
		device->name, buffer);
}

static size_t count_items(const char *list)
{
	size_t count = 0;
	for (struct bytes item; ini_next_item(&list, &item);)
		count++;
	return count;
}

static struct hwt_error *map_next_file(struct recording *recording,
				       const struct ini_section *section, const char **list,
				       struct bytes *contents)
{
	struct bytes name;
	*contents = (struct bytes){0};
	if (!ini_next_item(list, &name))
		return NULL;

	const char *path = ini_path(recording, section, name);
	return path ? named_file_map(recording, path, NULL, contents) : error_no_memory();
}

/* On disk, as a trace can be larger than memory. */
static struct hwt_error *join_files(struct recording *recording, const struct ini_section *section,
				    const char *list, struct bytes *whole)
{
	int spool;
	struct hwt_error *error = spool_create(&spool);
	if (error)
		return error;

	for (struct bytes part; !error && *list;) {
		error = map_next_file(recording, section, &list, &part);
		if (!error)
			error = spool_write(spool, part);
	}
	if (!error)
		error = opening_map_fd(recording, spool, recording->path, whole);
	close(spool);
	return error;
}

static struct hwt_error *read_bytes_of(struct recording *recording,
				       const struct ini_section *section, struct bytes *whole)
{
	const struct ini_entry *files;
	struct hwt_error *error = ini_require(section, "file", &files);
	if (error)
		return error;

	const char *list = files->value;
	size_t count = count_items(list);
	if (count > LIMIT_SNAPSHOT_FILES_OF_BUFFER)
		return ini_error(section, files->line,
				 "more than the limit of %d files for a buffer",
				 LIMIT_SNAPSHOT_FILES_OF_BUFFER);
	error = count > 1 ? join_files(recording, section, list, whole)
			  : map_next_file(recording, section, &list, whole);
	return ini_locate(error, section, files->line);
}

static struct hwt_error *add_queue(struct snapshot *snapshot, const struct ini_section *section,
				   const char *name)
{
	struct recording *recording = snapshot->recording;
	struct trace_queue queue = {
		.index = (uint32_t)recording->queues.count, .cpu = -1, .tid = -1};
	struct trace_buffer buffer = {0};

	struct hwt_error *error = snapshot->ops->begin_buffer(recording, section, &queue);
	if (!error)
		error = read_bytes_of(recording, section, &buffer.bytes);
	vector_for_each(device, &snapshot->devices) {
		if (!error && feeds(snapshot, device, name))
			error = connect_source(snapshot, device, name, &queue);
	}
	if (error || !buffer.bytes.size)
		return error;
	snapshot->ops->end_buffer(recording, &queue);
	if (!vector_push(&recording->queues, queue) ||
	    !vector_push(&vector_last(&recording->queues)->buffers, buffer))
		return error_no_memory();
	return NULL;
}

static bool holds_instruction_trace(const struct snapshot *snapshot, const char *buffer)
{
	vector_for_each(device, &snapshot->devices) {
		if (feeds(snapshot, device, buffer))
			return true;
	}
	return false;
}

static struct hwt_error *consider_buffer(struct snapshot *snapshot,
					 const struct ini_section *section)
{
	const struct ini_entry *entry;
	struct hwt_error *error = ini_require(section, "name", &entry);
	if (error)
		return error;

	const char *name = entry->value, *seen = snapshot->buffer_names;
	if (!holds_instruction_trace(snapshot, name) || (seen && lists(seen, name)))
		return NULL;
	snapshot->buffer_names =
		seen ? opening_format(snapshot->recording, "%s, %s", seen, name) : name;
	if (!snapshot->buffer_names)
		return error_no_memory();
	if (snapshot->options->buffer && strcasecmp(snapshot->options->buffer, name) != 0)
		return NULL;
	snapshot->found_buffer = true;
	return add_queue(snapshot, section, name);
}

static struct hwt_error *read_buffer(struct snapshot *snapshot, struct bytes id, unsigned line)
{
	ini_for_each(section, snapshot->metadata.sections) {
		if (ini_is(id, section->name))
			return consider_buffer(snapshot, section);
	}
	return error_new(HWT_ERROR_FORMAT, "%s:%u: there is no section [%.*s]",
			 snapshot->metadata.path, line, (int)id.size, id.data);
}

static struct hwt_error *read_buffers(struct snapshot *snapshot)
{
	const struct ini_section *section;
	const struct ini_entry *entry;
	struct hwt_error *error =
		ini_require_section(&snapshot->metadata, "trace_buffers", &section);
	if (!error)
		error = ini_require(section, "buffers", &entry);
	if (error)
		return error;

	if (count_items(entry->value) > LIMIT_SNAPSHOT_BUFFERS)
		return ini_error(section, entry->line, "more than the limit of %d buffers",
				 LIMIT_SNAPSHOT_BUFFERS);

	const char *list = entry->value, *path = snapshot->recording->path;
	for (struct bytes id; !error && ini_next_item(&list, &id);)
		error = read_buffer(snapshot, id, entry->line);
	if (error || snapshot->found_buffer)
		return error;
	if (!snapshot->buffer_names)
		return error_new(
			HWT_ERROR_FORMAT,
			"%s: none of its buffers is fed by an ETM, ETE or PTM in its list of devices",
			path);
	error = error_new(HWT_ERROR_USAGE, "%s: has no buffer '%s' with instruction trace, only %s",
			  path, snapshot->options->buffer, snapshot->buffer_names);
	return suggest_among(snapshot->buffer_names, snapshot->options->buffer, error);
}

static bool names_a_buffer(const struct snapshot *snapshot, const char *list)
{
	for (struct bytes name; ini_next_item(&list, &name);)
		ini_for_each(section, snapshot->metadata.sections) {
			const struct ini_entry *entry = ini_find(section, "name");
			if (entry && ini_is(name, entry->value))
				return true;
		}
	return false;
}

/* Debuggers list sources of software trace without describing them, and that is no loss. */
static struct hwt_error *warn_of_unknown_sources(struct snapshot *snapshot)
{
	const struct ini_section *section = ini_section(&snapshot->metadata, "source_buffers");
	struct hwt_error *error = NULL;

	ini_for_each(entry, section ? section->entries : NULL) {
		bool is_software = strcasestr(entry->key, "itm") || strcasestr(entry->key, "stm");

		if (!error && !is_software && !find_device(snapshot, ini_bare_key(entry)))
			error = opening_warn(
				snapshot->recording,
				"%s:%u: no device is named %s, so its trace is left out",
				section->path, entry->line, entry->key);
		else if (!error && !is_software && !names_a_buffer(snapshot, entry->value))
			error = opening_warn(
				snapshot->recording,
				"%s:%u: no buffer is named %s, so the trace of %s is left out",
				section->path, entry->line, entry->value, entry->key);
	}
	return error;
}

static struct hwt_error *load(struct snapshot *snapshot, const char *path)
{
	struct recording *recording = snapshot->recording;

	recording->container = "Arm snapshot";
	recording->per_cpu = true;
	if (!is_called(path, INDEX_NAME))
		path = opening_format(recording, "%s%s" INDEX_NAME, path,
				      *path && path[strlen(path) - 1] == '/' ? "" : "/");

	struct ini_file index;
	struct hwt_error *error = path ? ini_read(recording, path, &index) : error_no_memory();
	if (!error)
		error = read_devices(snapshot, &index);
	if (!error)
		error = read_metadata(snapshot, &index);
	if (!error)
		error = read_timestamp_rate(snapshot);
	if (!error)
		error = read_buffers(snapshot);
	if (!error)
		error = warn_of_unknown_sources(snapshot);
	vector_for_each(device, &snapshot->devices) {
		if (!error && device->holds_code)
			error = snapshot_device_place_dumps(recording, &device->file,
							    &snapshot->dumps);
	}
	return error;
}

/* Those of an archive come first. The user's own are this machine's files. */
static struct hwt_error *place_images(struct recording *recording,
				      const struct snapshot_request *all, size_t packed_count)
{
	size_t dump_count = recording->placed_code.count;
	struct hwt_error *error = NULL;

	for (size_t i = 0; !error && i < all->images.count; i++) {
		recording->names_are_packed = i < packed_count;
		error = snapshot_place_image(recording, dump_count, all->images.items[i]);
	}
	return error;
}

static struct hwt_error *open_as_asked(struct recording *recording,
				       struct snapshot_request *request,
				       const struct snapshot_options *given)
{
	size_t packed_count = request->images.count;

	request->buffer = given->buffer ? given->buffer : request->buffer;
	request->timestamp_hz = given->timestamp_hz ? given->timestamp_hz : request->timestamp_hz;
	for (size_t i = 0; i < given->image_count; i++)
		if (!vector_push(&request->images, given->images[i]))
			return error_no_memory();

	struct snapshot snapshot = {.recording = recording, .ops = given->ops, .options = request};
	struct hwt_error *error = load(&snapshot, request->path);
	vector_free(&snapshot.devices);
	vector_free(&snapshot.dumps.files);
	if (!error)
		error = place_images(recording, request, packed_count);
	return error ? error : packed_snapshot_note(recording, request);
}

struct hwt_error *snapshot_load(struct recording *recording, const struct snapshot_options *options)
{
	struct snapshot_request request = {.path = recording->path};
	struct hwt_error *error = is_called(recording->path, PACKED_SNAPSHOT_INDEX)
					  ? packed_snapshot_read(recording, &request)
					  : NULL;
	if (!error)
		error = open_as_asked(recording, &request, options);
	vector_free(&request.images);
	return error;
}
