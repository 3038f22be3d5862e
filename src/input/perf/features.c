#include "input/perf/features.h"

#include <elf.h>

#include "input/opening.h"
#include "input/perf/event_name.h"
#include "input/perf/tracepoints.h"

const char *read_counted_string(struct reader *reader)
{
	struct reader field = reader_of(read_bytes(reader, read_u32(reader)));
	const char *text = field.left ? read_string(&field) : "";
	reader->overrun |= field.overrun;
	return reader->overrun ? NULL : text;
}

bool perf_build_id_parse(struct bytes entry, struct recorded_binary *binary)
{
	struct reader reader = reader_of(entry);
	read_u32(&reader);
	uint16_t misc = read_u16(&reader);
	/* The entry's size and a pid. */
	read_bytes(&reader, 6);
	struct bytes id = read_bytes(&reader, BUILD_ID_MAX_SIZE);
	size_t size = read_u32(&reader) & 0xff;

	uint16_t mode = misc & PERF_RECORD_MISC_CPUMODE_MASK;
	*binary = (struct recorded_binary){
		.path = read_string(&reader),
		.kernel = mode == PERF_RECORD_MISC_KERNEL || mode == PERF_RECORD_MISC_GUEST_KERNEL,
	};
	if (!(misc & PERF_BUILD_ID_HAS_SIZE))
		size = BUILD_ID_MAX_SIZE;
	if (reader.overrun || size > BUILD_ID_MAX_SIZE)
		return false;
	binary->build_id.size = (uint8_t)size;
	memcpy(binary->build_id.bytes, id.data, size);
	return true;
}

static bool is_known_as(const struct recording *recording, size_t index,
			const struct recorded_binary *binary)
{
	const struct recorded_binary *known = recording->binaries.items;
	return index < recording->binaries.count && !strcmp(known[index].path, binary->path) &&
	       !memcmp(&known[index].build_id, &binary->build_id, sizeof(binary->build_id));
}

/* Our recorder's table repeats its BUILD_ID records, in their order. */
static struct hwt_error *read_build_ids(struct recording *recording, struct reader *reader)
{
	for (size_t i = 0; reader->left && !reader->overrun; i++) {
		size_t size = reader->left < PERF_RECORD_HEADER_SIZE
				      ? 0
				      : perf_record_at(reader->next).size;
		struct recorded_binary binary;
		if (!perf_build_id_parse(read_bytes(reader, size), &binary))
			reader->overrun = true;
		else if (!is_known_as(recording, i, &binary) &&
			 !vector_push(&recording->binaries, binary))
			return error_no_memory();
	}
	return NULL;
}

static struct hwt_error *read_command_line(struct recording *recording, struct reader *reader)
{
	/* Each word's length takes more room than the space that replaces it. */
	char *line = arena_alloc(&recording->arena, reader->left + 1);
	if (!line)
		return error_no_memory();

	char *end = line;
	for (uint32_t count = read_u32(reader); count; count--) {
		const char *word = read_counted_string(reader);
		if (!word)
			return NULL;
		end = stpcpy(stpcpy(end, end == line ? "" : " "), word);
	}
	recording->origin.command_line = line;
	return NULL;
}

/* The entries are in the order of the events. A name from EVENT_UPDATE stands. */
static void read_event_names(struct recording *recording, struct reader *reader)
{
	uint32_t count = read_u32(reader);
	uint32_t attr_size = read_u32(reader);
	for (size_t i = 0; i < MIN(count, recording->events.count); i++) {
		read_bytes(reader, attr_size);
		uint64_t id_count = read_u32(reader);
		const char *name = read_counted_string(reader);
		read_bytes(reader, id_count * sizeof(uint64_t));
		if (!recording->events.items[i].name)
			recording->events.items[i].name = name;
	}
}

/* perf 7.3's inject names only the family, such as "x86". We keep to the names of uname. */
static void read_machine(struct recording_origin *origin, struct reader *reader)
{
	uint32_t machine = read_u32(reader);

	if (machine == EM_X86_64)
		origin->architecture = "x86_64";
	else if (machine == EM_AARCH64)
		origin->architecture = "aarch64";
}

static struct hwt_error *read_feature(struct recording *recording, enum perf_feature feature,
				      struct reader *reader)
{
	struct recording_origin *origin = &recording->origin;
	switch (feature) {
	case FEATURE_EVENT_DESC:
		read_event_names(recording, reader);
		break;
	case FEATURE_TRACING_DATA:
		return tracepoints_read(recording, reader);
	case FEATURE_BUILD_ID:
		return read_build_ids(recording, reader);
	case FEATURE_CMDLINE:
		return read_command_line(recording, reader);
	case FEATURE_HOSTNAME:
		origin->host = read_counted_string(reader);
		break;
	case FEATURE_OSRELEASE:
		origin->kernel_release = read_counted_string(reader);
		break;
	case FEATURE_VERSION:
		origin->recorder_version = read_counted_string(reader);
		break;
	case FEATURE_ARCH:
		origin->architecture = read_counted_string(reader);
		break;
	case FEATURE_E_MACHINE:
		read_machine(origin, reader);
		break;
	case FEATURE_CPUDESC:
		origin->cpu_description = read_counted_string(reader);
		break;
	case FEATURE_CPUID:
		origin->cpu_id = read_counted_string(reader);
		break;
	case FEATURE_SAMPLE_TIME:
		recording->origin.first_sample_ns = read_u64(reader);
		recording->origin.last_sample_ns = read_u64(reader);
		return NULL;
	case FEATURE_NRCPUS:
		origin->cpus_available = read_u32(reader);
		origin->cpus_online = read_u32(reader);
		break;
	default:
		break;
	}
	return NULL;
}

static struct hwt_error *name_remaining_events(struct recording *recording)
{
	vector_for_each(event, &recording->events) {
		if (!event->name)
			event->name =
				opening_format(recording, "%s", event_name_of(&event->attr).text);
		if (!event->name)
			return error_no_memory();
	}
	return NULL;
}

struct hwt_error *perf_features_read(struct recording *recording)
{
	/* The tracing data names only the events that EVENT_DESC did not, so it comes later. */
	static const struct {
		enum perf_feature feature;
		const char *name;
	} sections[] = {
		{FEATURE_EVENT_DESC, "event description"},
		{FEATURE_TRACING_DATA, "tracing data"},
		{FEATURE_BUILD_ID, "build-id"},
		{FEATURE_CMDLINE, "command line"},
		{FEATURE_HOSTNAME, "host name"},
		{FEATURE_OSRELEASE, "kernel release"},
		{FEATURE_VERSION, "version"},
		{FEATURE_ARCH, "architecture"},
		{FEATURE_E_MACHINE, "ELF machine"},
		{FEATURE_CPUDESC, "CPU description"},
		{FEATURE_CPUID, "CPU id"},
		{FEATURE_NRCPUS, "CPU count"},
		{FEATURE_SAMPLE_TIME, "sample time"},
	};
	for (size_t i = 0; i < ARRAY_SIZE(sections); i++) {
		struct reader reader =
			reader_of(recording->perf_file->features[sections[i].feature]);
		if (!reader.left)
			continue;
		struct hwt_error *error = read_feature(recording, sections[i].feature, &reader);
		if (!error && reader.overrun)
			error = opening_warn(
				recording,
				"its %s section is damaged, and is used only up to the damage",
				sections[i].name);
		if (error)
			return error;
	}
	return name_remaining_events(recording);
}
