/*
 * CoreSight's row in the table of protocols, and what `info` says of its trace units and streams.
 */
#include "protocol/coresight/protocol.h"

#include <inttypes.h>

#include "protocol/coresight/clock.h"
#include "protocol/coresight/dump.h"
#include "protocol/coresight/frames.h"
#include "protocol/coresight/metadata.h"
#include "protocol/coresight/streams.h"

struct feature {
	unsigned bit;
	const char *name;
};

/* The bits of TRCCONFIGR and of ETMCR that change what the trace holds. */
static const struct feature etm4_features[] = {
	{3, "branch broadcast"}, {4, "cycle counts"},  {6, "context IDs"}, {7, "VMIDs"},
	{11, "timestamps"},	 {12, "return stack"}, {13, "Q elements"}, {0},
};
static const struct feature etm3_features[] = {
	{8, "branch broadcast"}, {12, "cycle counts"}, {14, "context IDs"},  {15, "context IDs"},
	{30, "VMIDs"},		 {28, "timestamps"},   {29, "return stack"}, {0},
};

static void print_features(const struct feature *features, uint32_t config, FILE *out)
{
	const char *previous = NULL;
	for (const struct feature *feature = features; feature->name; feature++) {
		if (!(config >> feature->bit & 1) || (previous && !strcmp(previous, feature->name)))
			continue;
		fprintf(out, "%s%s", previous ? ", " : "", feature->name);
		previous = feature->name;
	}
	fputs(previous ? "\n" : "branches only\n", out);
}

static void print_registers(const struct etm_source *source, FILE *out)
{
	if (source->protocol == ETM_V3 || source->protocol == ETM_PTM) {
		fprintf(out, "    ETMCR %#x, ETMIDR %#x, ETMCCER %#x\n    ", source->config,
			source->idr0, source->ccer);
		print_features(etm3_features, source->config, out);
		return;
	}
	fprintf(out, "    TRCCONFIGR %#x, TRCIDR0 %#x, TRCIDR1 %#x, TRCIDR2 %#x, TRCIDR8 %#x",
		source->config, source->idr0, source->idr1, source->idr2, source->idr8);
	if (source->devarch)
		fprintf(out, ", TRCDEVARCH %#x", source->devarch);
	fputs("\n    ", out);
	print_features(etm4_features, source->config, out);
}

static bool are_alike(const struct etm_source *a, const struct etm_source *b)
{
	return a->protocol == b->protocol && a->config == b->config && a->idr0 == b->idr0 &&
	       a->idr1 == b->idr1 && a->idr2 == b->idr2 && a->idr8 == b->idr8 &&
	       a->devarch == b->devarch && a->ccer == b->ccer;
}

static void print_source(const struct etm_source *source, FILE *out)
{
	fprintf(out, "  %s on Armv%u-%c", etm_protocol_name(source->protocol), source->architecture,
		"ARM"[source->profile]);
	if (source->cpu >= 0)
		fprintf(out, ", CPU %d", source->cpu);
	if (source->trace_id)
		fprintf(out, ", ID %#x", source->trace_id);
	if (source->sink)
		fprintf(out, ", sink %#x", source->sink);
	fputs(source->timestamp_source == ETM_TIMESTAMPS_VIRTUAL ? ", virtual counter\n" : "\n",
	      out);
}

/* The registers follow each run of sources that share them. */
static void print_sources(const struct recording *recording, FILE *out)
{
	if (etm_sources_of(recording)->count)
		fputs("\nTrace units\n", out);
	vector_for_each(source, etm_sources_of(recording)) {
		print_source(source, out);
		if (source == vector_last(etm_sources_of(recording)) ||
		    !are_alike(source, source + 1))
			print_registers(source, out);
	}
}

/* A thread's stream has a CPU, an id and a framing only if all its fragments agree. */
static void print_stream(const struct etm_stream *stream, FILE *out)
{
	const struct etm_fragment *first = stream->fragments.items;
	bool one_source = true, one_framing = true;
	uint64_t bytes = 0;
	vector_for_each(fragment, &stream->fragments) {
		one_source &= fragment->source == first->source;
		one_framing &= fragment->framing == first->framing;
		bytes += unframed_size(fragment);
	}
	char id[sizeof("0x00")] = "-";
	if (one_source && first->trace_id)
		snprintf(id, sizeof(id), "%#x", first->trace_id);
	fprintf(out, "  %7s %7d %9d %9zu %14" PRIu64 "  %s\n", id,
		one_source ? first->source->cpu : -1, stream->tid, stream->fragments.count, bytes,
		one_framing ? etm_framing_name(first->framing) : "mixed");
}

static void print_streams(const etm_streams_t *streams, FILE *out)
{
	if (streams->count)
		fprintf(out, "\nStreams\n  %7s %7s %9s %9s %14s  %s\n", "id", "cpu", "tid",
			"fragments", "bytes", "framing");
	vector_for_each(stream, streams)
		print_stream(stream, out);

	if (streams->warnings.count)
		fputs("\nNot in any stream\n", out);
	vector_for_each(warning, &streams->warnings)
		fprintf(out, "  %s\n", (*warning)->message);
}

static void print_time_sources(const struct recording *recording, const etm_streams_t *streams,
			       FILE *out)
{
	static const char *const names[TIME_SOURCES] = {
		[TIME_FROM_NOWHERE] = "none",
		[TIME_FROM_RECORD] = "the kernel's AUX records",
		[TIME_FROM_RECORD_AND_STAMPS] =
			"the kernel's AUX records, ordered by timestamps on another clock",
		[TIME_FROM_STAMPS] = "hardware timestamps",
	};
	struct etm_clock clock = etm_clock_for(recording, false);
	size_t counts[TIME_SOURCES] = {0};

	vector_for_each(stream, streams)
		vector_for_each(fragment, &stream->fragments)
			counts[etm_clock_resolve(&clock, fragment).source]++;
	if (streams->count)
		fputs("\nTime source\n", out);
	for (size_t i = TIME_SOURCES; i--;)
		if (counts[i])
			fprintf(out, "  %s, in %zu fragment%s\n", names[i], counts[i],
				counts[i] == 1 ? "" : "s");
}

/* The sections of `info` on CoreSight's trace units and on what each of them wrote. */
static struct hwt_error *etm_print_info(const struct recording *recording, FILE *out)
{
	print_sources(recording, out);
	etm_streams_t streams;
	struct hwt_error *error = etm_find_streams(recording, &streams);
	if (!error) {
		print_streams(&streams, out);
		print_time_sources(recording, &streams, out);
	}
	etm_streams_free(&streams);
	return error;
}

const struct protocol coresight_protocol = {
	.kind = (enum trace_kind)3,
	.name = "Arm CoreSight",
	.read_metadata = etm_setup_read,
	.raw = &etm_raw_ops,
	.snapshot = &etm_snapshot_ops,
	.open_decoder = etm_decoder_open,
	.samples = &etm_sample_rules,
	.recording = &etm_recording_ops,
	.dump = {etm_dump_open, etm_dump_buffer, etm_dump_warnings, etm_dump_close},
	.info.clock_name = "system counter",
	/* A ring is not a stream: it can hold the trace of several CPUs. */
	.info.queues_title = "Buffers",
	.info.print_sections = etm_print_info,
	.native_isa = ISA_A64,
	.log_file = "cs_etm.log",
	.shows_only_branches = true,
	.can_be_empty = true,
};
