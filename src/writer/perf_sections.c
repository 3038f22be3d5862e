/* What surrounds the records of a perf.data: its header, its events and its optional sections. */
#include <stdio.h>

#include "arch/host.h"
#include "input/perf/format.h"
#include "input/recording.h"
#include "writer/perf_bytes.h"
#include "writer/perf_writer_private.h"

enum {
	SECTION_ENTRY_SIZE = 16,
	COMPRESSION_ZSTD = 1,
	/* What a reader needs to unpack one record. perf 7.3 takes only whole pages. */
	UNPACKING_ROOM = (COMPRESSED_BATCH_SIZE + UINT16_MAX + 4095) / 4096 * 4096,
	/* perf refuses an attribute that is larger than its own. This is perf 6.1's. */
	ATTR_SIZE = MIN(sizeof(struct perf_event_attr), 128),
};

/* In the order of their numbers, which is their order in the file. */
static const enum perf_feature features[] = {
	FEATURE_TRACING_DATA, FEATURE_BUILD_ID, FEATURE_HOSTNAME,   FEATURE_OSRELEASE,
	FEATURE_VERSION,      FEATURE_ARCH,	FEATURE_NRCPUS,	    FEATURE_CPUDESC,
	FEATURE_CPUID,	      FEATURE_CMDLINE,	FEATURE_EVENT_DESC, FEATURE_BRANCH_STACK,
	FEATURE_GROUP_DESC,   FEATURE_AUXTRACE, FEATURE_DIR_FORMAT, FEATURE_COMPRESSED,
};

static bool has_branch_stacks(const struct perf_writer_options *options)
{
	for (size_t i = 0; i < options->event_count; i++)
		if (options->events[i].attr.sample_type & PERF_SAMPLE_BRANCH_STACK)
			return true;
	return false;
}

static uint32_t count_groups(const struct perf_writer_options *options)
{
	uint32_t count = 0;
	for (size_t i = 0; i < options->event_count; i++)
		count += options->events[i].members > 0;
	return count;
}

static bool has_feature(const struct perf_writer *writer, enum perf_feature feature)
{
	switch (feature) {
	case FEATURE_TRACING_DATA:
		return writer->options.tracing_data.size;
	case FEATURE_GROUP_DESC:
		return count_groups(&writer->options);
	case FEATURE_BUILD_ID:
		return writer->binaries.all.count;
	case FEATURE_CMDLINE:
		return writer->options.command_line;
	case FEATURE_BRANCH_STACK:
		return has_branch_stacks(&writer->options);
	case FEATURE_AUXTRACE:
		return writer->has_trace;
	case FEATURE_DIR_FORMAT:
		return writer->options.with_kcore;
	case FEATURE_COMPRESSED:
		return writer->compressor;
	default:
		return true;
	}
}

static void put_string(struct text *out, const char *string)
{
	size_t size = strlen(string) + 1;
	put_u32(out, padded_size(size));
	put_padded(out, string, size);
}

static void put_attr(struct text *out, const struct written_event *event)
{
	struct perf_event_attr attr = event->attr;
	attr.size = ATTR_SIZE;
	put_bytes(out, &attr, ATTR_SIZE);
}

static void put_ids(struct text *out, const struct written_event *event)
{
	for (size_t i = 0; i < event->id_count; i++)
		put_u64(out, event->ids[i].id);
}

static void put_event_descriptions(struct text *out, const struct perf_writer_options *options)
{
	put_u32(out, options->event_count);
	put_u32(out, ATTR_SIZE);
	for (size_t i = 0; i < options->event_count; i++) {
		const struct written_event *event = &options->events[i];
		put_attr(out, event);
		put_u32(out, event->id_count);
		put_string(out, event->name);
		put_ids(out, event);
	}
}

static void put_groups(struct text *out, const struct perf_writer_options *options)
{
	put_u32(out, count_groups(options));
	for (size_t i = 0; i < options->event_count; i++) {
		if (!options->events[i].members)
			continue;
		put_string(out, "{anon_group}");
		put_u32(out, i);
		put_u32(out, 1 + options->events[i].members);
	}
}

static void put_trace_index(struct text *out, const struct perf_writer *writer)
{
	put_u64(out, writer->index.count);
	vector_for_each(offset, &writer->index) {
		put_u64(out, *offset);
		put_u64(out, AUXTRACE_RECORD_SIZE);
	}
}

static void put_compression(struct text *out, const struct perf_writer *writer)
{
	const uint32_t version = 0;
	put_u32(out, version);
	put_u32(out, COMPRESSION_ZSTD);
	put_u32(out, writer->options.compression);
	put_u32(out, writer->packed_bytes ? writer->plain_bytes / writer->packed_bytes : 0);
	put_u32(out, UNPACKING_ROOM);
}

static void put_feature(struct text *out, const struct perf_writer *writer, const struct host *host,
			enum perf_feature feature)
{
	const struct perf_writer_options *options = &writer->options;
	switch (feature) {
	case FEATURE_TRACING_DATA:
		put_bytes(out, options->tracing_data.data, options->tracing_data.size);
		break;
	case FEATURE_GROUP_DESC:
		put_groups(out, options);
		break;
	case FEATURE_BUILD_ID:
		vector_for_each(binary, &writer->binaries.all)
			binary_put_entry(out, binary);
		break;
	case FEATURE_HOSTNAME:
		put_string(out, host->system.nodename);
		break;
	case FEATURE_OSRELEASE:
		put_string(out, host->system.release);
		break;
	case FEATURE_VERSION:
		put_string(out, writer->stopped_by
					? "hwtrace " HWTRACE_VERSION PERF_ENDED_EARLY_NOTE
					: "hwtrace " HWTRACE_VERSION);
		break;
	case FEATURE_ARCH:
		put_string(out,
			   options->architecture ? options->architecture : host->system.machine);
		break;
	case FEATURE_NRCPUS:
		put_u32(out, host->cpus_available);
		put_u32(out, host->cpus_online);
		break;
	case FEATURE_CPUDESC:
		put_string(out, options->cpu_description ? options->cpu_description
							 : host->cpu_description);
		break;
	case FEATURE_CPUID:
		put_string(out, options->cpu_id ? options->cpu_id : host->cpu_id);
		break;
	case FEATURE_CMDLINE:
		put_u32(out, 1);
		put_string(out, options->command_line);
		break;
	case FEATURE_EVENT_DESC:
		put_event_descriptions(out, options);
		break;
	case FEATURE_AUXTRACE:
		put_trace_index(out, writer);
		break;
	case FEATURE_DIR_FORMAT:
		/* The version in which all records are in the file "data". */
		put_u64(out, 0);
		break;
	case FEATURE_COMPRESSED:
		put_compression(out, writer);
		break;
	default:
		break;
	}
}

static void adopt_origin(struct host *host, const struct recording_origin *origin)
{
	snprintf(host->system.nodename, sizeof(host->system.nodename), "%s",
		 origin->host ? origin->host : "");
	snprintf(host->system.release, sizeof(host->system.release), "%s",
		 origin->kernel_release ? origin->kernel_release : "");
	if (origin->cpus_available) {
		host->cpus_available = origin->cpus_available;
		host->cpus_online = origin->cpus_online;
	}
}

/* Readers size their tables by the count, and perf 7.3 takes any CPU beyond it for CPU 0. */
static struct host describe_host(const struct perf_writer_options *options)
{
	struct host host = host_describe();
	if (options->source) {
		adopt_origin(&host, &options->source->origin);
		host.cpus_available = MAX(host.cpus_available, options->source->described_cpus);
	}
	host.cpus_available = MAX(host.cpus_available, options->cpu_count);
	for (size_t i = 0; i < options->event_count; i++)
		for (size_t j = 0; j < options->events[i].id_count; j++)
			host.cpus_available = MAX(host.cpus_available,
						  (uint32_t)options->events[i].ids[j].cpu + 1);
	return host;
}

static uint64_t feature_bits(const struct perf_writer *writer)
{
	uint64_t bits = 0;
	for (size_t i = 0; i < ARRAY_SIZE(features); i++)
		bits |= (uint64_t)has_feature(writer, features[i]) << features[i];
	return bits;
}

void perf_put_file_ending(const struct perf_writer *writer, uint64_t data_end, struct text *out)
{
	struct host host = describe_host(&writer->options);
	uint64_t start = data_end + SECTION_ENTRY_SIZE * __builtin_popcountll(feature_bits(writer));
	struct text sections = {0};
	for (size_t i = 0; i < ARRAY_SIZE(features); i++) {
		if (!has_feature(writer, features[i]))
			continue;
		size_t before = sections.size;
		put_feature(&sections, writer, &host, features[i]);
		put_u64(out, start + before);
		put_u64(out, sections.size - before);
	}
	put_bytes(out, sections.data, sections.size);
	out->failed |= sections.failed;
	text_free(&sections);
}

static void put_header(const struct perf_writer *writer, uint64_t data_start, uint64_t data_size,
		       struct text *out)
{
	const struct perf_writer_options *options = &writer->options;
	uint64_t attrs_size = options->event_count * (ATTR_SIZE + SECTION_ENTRY_SIZE);
	const uint64_t header[] = {
		PERF_FILE_HEADER_SIZE,
		ATTR_SIZE + SECTION_ENTRY_SIZE,
		PERF_FILE_HEADER_SIZE,
		attrs_size,
		data_start,
		data_size,
		/* A section that has fallen out of use. */
		0,
		0,
		feature_bits(writer),
		0,
		0,
		0,
	};
	put_bytes(out, PERF_MAGIC, PERF_MAGIC_SIZE);
	put_bytes(out, header, sizeof(header));

	uint64_t ids_offset = PERF_FILE_HEADER_SIZE + attrs_size;
	for (size_t i = 0; i < options->event_count; i++) {
		uint64_t ids_size = options->events[i].id_count * sizeof(uint64_t);
		put_attr(out, &options->events[i]);
		put_u64(out, ids_offset);
		put_u64(out, ids_size);
		ids_offset += ids_size;
	}
	for (size_t i = 0; i < options->event_count; i++)
		put_ids(out, &options->events[i]);
}

void perf_put_file_start(const struct perf_writer *writer, uint64_t data_end, struct text *out)
{
	put_header(writer, writer->data_start, data_end - writer->data_start, out);
}

static void put_feature_record(struct text *out, const struct perf_writer *writer,
			       const struct host *host, enum perf_feature feature)
{
	struct text section = {0};
	put_u64(&section, feature);
	put_feature(&section, writer, host, feature);
	if (fits_a_record(padded_size(section.size))) {
		put_record_header(out, TOOL_RECORD_FEATURE, 0, padded_size(section.size));
		put_padded(out, section.data, section.size);
	}
	out->failed |= section.failed;
	text_free(&section);
}

static void put_feature_records(const struct perf_writer *writer, struct text *out)
{
	struct host host = describe_host(&writer->options);
	for (size_t i = 0; i < ARRAY_SIZE(features); i++)
		if (features[i] != FEATURE_TRACING_DATA && has_feature(writer, features[i]))
			put_feature_record(out, writer, &host, features[i]);

	/* This can be too large for a record, so it lies behind one of its own. */
	struct bytes formats = writer->options.tracing_data;
	if (!formats.size)
		return;
	put_record_header(out, TOOL_RECORD_TRACING_DATA, 0, sizeof(uint64_t));
	put_u64(out, padded_size(formats.size));
	put_padded(out, formats.data, formats.size);
}

/* A data size of 0 is how perf too marks a file that was never finished. */
void perf_put_unfinished_start(const struct perf_writer *writer, struct text *out)
{
	const struct perf_writer_options *options = &writer->options;
	uint64_t data_start = PERF_FILE_HEADER_SIZE;

	for (size_t i = 0; i < options->event_count; i++)
		data_start += ATTR_SIZE + SECTION_ENTRY_SIZE +
			      options->events[i].id_count * sizeof(uint64_t);
	put_header(writer, data_start, 0, out);
	if (!options->source)
		put_feature_records(writer, out);
}

void perf_put_stream_start(const struct perf_writer *writer, struct text *out)
{
	const struct perf_writer_options *options = &writer->options;
	put_bytes(out, PERF_MAGIC, PERF_MAGIC_SIZE);
	put_u64(out, PERF_PIPE_HEADER_SIZE);
	for (size_t i = 0; i < options->event_count; i++) {
		const struct written_event *event = &options->events[i];
		put_record_header(out, TOOL_RECORD_ATTR, 0,
				  ATTR_SIZE + event->id_count * sizeof(uint64_t));
		put_attr(out, event);
		put_ids(out, event);
	}
	put_feature_records(writer, out);
}
