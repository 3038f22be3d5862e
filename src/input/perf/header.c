#include "input/perf/header.h"

#include "input/perf/salvage.h"

/* `attr` has any size, and `ids` are 64 bits each. */
static struct hwt_error *perf_events_add(struct recording *recording, struct bytes attr,
					 struct bytes ids)
{
	struct event event = {.ids = {ids.data, ids.size - ids.size % sizeof(uint64_t)}};
	memcpy(&event.attr, attr.data, MIN(attr.size, sizeof(event.attr)));
	if (!vector_push(&recording->events, event))
		return error_no_memory();

	for (struct reader reader = reader_of(ids); reader.left >= sizeof(uint64_t);) {
		uint64_t value = read_u64(&reader);
		struct event_id *id = perf_file_find_id(recording->perf_file, value);
		if (!id)
			id = arena_alloc(&recording->arena, sizeof(*id));
		if (!id || !table_put(&recording->perf_file->ids, value, 0, id))
			return error_no_memory();
		id->event = recording->events.count - 1;
	}
	return NULL;
}

struct hwt_error *perf_events_read_attr(struct recording *recording, struct reader body)
{
	struct reader head = body;
	read_u32(&head);
	uint32_t size = read_u32(&head);

	struct bytes attr = read_bytes(&body, size ? size : PERF_ATTR_SIZE_VER0);
	if (attr.size < PERF_ATTR_SIZE_VER0)
		return error_new(HWT_ERROR_FORMAT,
				 "%s: an ATTR record is damaged, so its event cannot be read",
				 recording->path);
	return perf_events_add(recording, attr, read_bytes(&body, body.left));
}

void perf_events_read_id_index(struct recording *recording, struct reader body)
{
	for (uint64_t count = read_u64(&body); count; count--) {
		struct event_id *id = perf_file_find_id(recording->perf_file, read_u64(&body));
		uint64_t ring = read_u64(&body);
		uint64_t cpu = read_u64(&body);
		uint64_t tid = read_u64(&body);
		if (body.overrun)
			return;
		if (id)
			*id = (struct event_id){id->event, true, (uint32_t)ring, (int32_t)cpu,
						(int32_t)tid};
	}
}

void perf_events_read_update(struct recording *recording, struct reader body)
{
	if (read_u64(&body) != EVENT_UPDATE_NAME)
		return;
	const struct event_id *id = perf_file_find_id(recording->perf_file, read_u64(&body));
	const char *name = read_string(&body);
	if (!body.overrun && (id || recording->events.count == 1))
		recording->events.items[id ? id->event : 0].name = name;
}

struct section {
	uint64_t offset, size;
};

struct file_header {
	/* Of one entry of `attrs`: an attribute, then the section that holds its ids. */
	uint64_t attr_size;
	struct section attrs, data;
	/* A bit a feature. Empty in the oldest files. */
	struct bytes features;
};

static struct section read_section(struct reader *reader)
{
	struct section section;
	section.offset = read_u64(reader);
	section.size = read_u64(reader);
	return section;
}

/* As much of the section as the file holds. */
static struct bytes section_bytes(struct bytes contents, struct section section)
{
	size_t offset = MIN(section.offset, contents.size);
	return (struct bytes){contents.data + offset, MIN(section.size, contents.size - offset)};
}

static bool begins_with(struct bytes contents, const char *magic)
{
	return contents.size >= strlen(magic) && !memcmp(contents.data, magic, strlen(magic));
}

static struct hwt_error *check_magic(const char *path, struct bytes contents)
{
	if (begins_with(contents, PERF_MAGIC))
		return NULL;
	if (begins_with(contents, "2ELIFREP"))
		return error_new(HWT_ERROR_UNSUPPORTED,
				 "%s: has big-endian byte order, which hwtrace does not read",
				 path);
	if (begins_with(contents, "PERFFILE"))
		return error_new(
			HWT_ERROR_UNSUPPORTED,
			"%s: is a version 1 perf.data, which is older than hardware tracing", path);
	return error_reword(
		error_new(HWT_ERROR_FORMAT,
			  "%s: not a perf.data recording; for bare trace bytes, use --raw", path),
		"%s: not a perf.data recording; for bare trace bytes, use hwt_open_memory()", path);
}

static struct hwt_error *bad_header(const struct recording *recording, const char *what)
{
	return error_new(HWT_ERROR_FORMAT, "%s: the perf.data header is cut short or damaged: %s",
			 recording->path, what);
}

static struct hwt_error *read_events(struct recording *recording, struct bytes contents,
				     const struct file_header *header)
{
	if (header->attr_size < PERF_ATTR_SIZE_VER0 + sizeof(struct section))
		return bad_header(recording, "its attribute size is too small");
	struct reader reader = reader_of(section_bytes(contents, header->attrs));
	if (reader.left != header->attrs.size)
		return bad_header(recording, "its events lie past the end of the file");

	/* No two events share ids, so together they fit the file. */
	size_t room_for_ids = contents.size;
	while (reader.left >= header->attr_size) {
		struct bytes attr = read_bytes(&reader, header->attr_size - sizeof(struct section));
		struct section section = read_section(&reader);
		struct bytes ids = section_bytes(contents, section);
		if (ids.size != section.size || ids.size > room_for_ids)
			return bad_header(recording, "an event's ids lie past the end of the file");
		room_for_ids -= ids.size;

		struct hwt_error *error = perf_events_add(recording, attr, ids);
		if (error)
			return error;
	}
	return NULL;
}

static bool has_feature(const struct file_header *header, size_t feature)
{
	return feature / 8 < header->features.size &&
	       header->features.data[feature / 8] >> feature % 8 & 1;
}

static struct bytes whole_entries(struct bytes table)
{
	size_t size = 0;
	while (table.size - size >= PERF_RECORD_HEADER_SIZE) {
		size_t entry = perf_record_at(table.data + size).size;
		if (!entry || entry > table.size - size)
			break;
		size += entry;
	}
	return (struct bytes){table.data, size};
}

/* Their table follows the data, with an entry for each bit that is set. */
static struct hwt_error *find_features(struct recording *recording, struct bytes contents,
				       const struct file_header *header)
{
	struct section rest = {header->data.offset + header->data.size, UINT64_MAX};
	struct reader table = reader_of(section_bytes(contents, rest));
	unsigned count = 0, missing = 0;
	for (size_t feature = 0; feature < FEATURE_COUNT; feature++) {
		if (!has_feature(header, feature))
			continue;
		count++;
		struct section section = read_section(&table);
		struct bytes bytes = section_bytes(contents, section);
		bool is_whole = !table.overrun && bytes.size == section.size;
		missing += !is_whole;
		if (is_whole)
			recording->perf_file->features[feature] = bytes;
		else if (feature == FEATURE_BUILD_ID)
			recording->perf_file->features[feature] = whole_entries(bytes);
	}
	if (!missing)
		return NULL;
	return perf_losses_add(
		recording,
		"the file is cut short: %u of its %u header sections lie past the end of the file, so build ids "
		"and names may be missing; the records are whole",
		missing, count);
}

static struct hwt_error *add_main_part(struct recording *recording, struct bytes contents,
				       struct section data, const char *incomplete)
{
	struct perf_part part = {.records = section_bytes(contents, data),
				 .offset = data.offset,
				 .incomplete = incomplete};
	return vector_push(&recording->perf_file->parts, part) ? NULL : error_no_memory();
}

static struct hwt_error *find_data(struct recording *recording, struct bytes contents,
				   const struct file_header *header)
{
	struct perf_file *file = recording->perf_file;
	struct section data = header->data;
	if (data.offset < PERF_PIPE_HEADER_SIZE)
		return bad_header(recording, "it does not say where the records are");

	/* The recorder fills in the size and appends the optional sections as it exits. */
	const char *incomplete = NULL;
	if (!data.size) {
		incomplete = "was never finished";
		data.size = UINT64_MAX;
	} else if (section_bytes(contents, data).size != data.size) {
		incomplete = "is cut short";
	}
	file->has_data_files = has_feature(header, FEATURE_DIR_FORMAT);

	struct hwt_error *error = add_main_part(recording, contents, data, incomplete);
	return error || incomplete ? error : find_features(recording, contents, header);
}

struct hwt_error *perf_header_read(struct recording *recording, struct bytes contents)
{
	struct hwt_error *error = check_magic(recording->path, contents);
	if (error)
		return error;

	struct reader reader = reader_of(contents);
	read_bytes(&reader, PERF_MAGIC_SIZE);
	uint64_t size = read_u64(&reader);
	if (size == PERF_PIPE_HEADER_SIZE) {
		recording->container = "perf.data pipe stream";
		return add_main_part(recording, contents, (struct section){size, UINT64_MAX}, NULL);
	}

	struct file_header header = {.attr_size = read_u64(&reader)};
	header.attrs = read_section(&reader);
	header.data = read_section(&reader);
	/* The event types, which perf has long left empty. */
	read_section(&reader);
	if (size >= PERF_FILE_HEADER_SIZE)
		header.features = read_bytes(&reader, FEATURE_COUNT / 8);
	if (reader.overrun)
		return bad_header(recording, "the file ends inside it");

	error = read_events(recording, contents, &header);
	return error ? error : find_data(recording, contents, &header);
}
