#include "input/raw/raw.h"

#include <inttypes.h>

#include "input/opening.h"
#include "input/raw/placed_code.h"
#include "protocol/coresight/guess_framing.h"

void raw_assume_pt(struct raw_options *raw)
{
	/* The most that keeps the multiplier for a 100 MHz counter within 32 bits. */
	enum {
		SHIFT = 28,
		NS_A_BUS_CLOCK = 10
	};

	raw->pt.tsc = raw->pt.branches = raw->pt.tnt = raw->pt.return_compression = true;
	raw->pt.ptwrite = raw->pt.power_events = raw->pt.event_trace = true;
	if (!raw->timebase.mult && raw->pt.nominal_ratio)
		raw->timebase = (struct timebase){
			.mult = MAX(((uint64_t)NS_A_BUS_CLOCK << SHIFT) / raw->pt.nominal_ratio, 1),
			.shift = SHIFT};
	raw->timed = raw->timebase.mult;
}

/* Without a `path`, the bytes are the caller's. With one, they are as for opening_map_input(). */
static struct hwt_error *add_trace(struct recording *recording, const char *path,
				   struct bytes *bytes)
{
	struct trace_buffer buffer = {.bytes = *bytes};
	struct hwt_error *error =
		path ? opening_map_input(recording, path, bytes, &buffer.bytes) : NULL;
	if (error)
		return error;

	if (!vector_push(&recording->queues, (struct trace_queue){.cpu = -1, .tid = -1}) ||
	    !vector_push(&vector_last(&recording->queues)->buffers, buffer))
		return error_no_memory();
	return NULL;
}

static struct hwt_error *add_etm_source(struct recording *recording,
					const struct raw_options *options)
{
	struct trace_queue *queue = recording->queues.items;

	queue->source_mask = 1;
	queue->framing = options->has_framing ? options->framing
					      : guess_framing(queue->buffers.items->bytes);
	if (options->etm.trace_id && queue->framing == FRAMING_NONE)
		return error_new(
			HWT_ERROR_USAGE,
			"%s: has no frames for --trace-id to choose from; if it does, name their kind with --frames",
			recording->path);
	return vector_push(&recording->etm_sources, options->etm) ? NULL : error_no_memory();
}

/* Writes the ranges as the kernel takes them, which is how a perf.data has them. */
static struct hwt_error *add_ranges(struct recording *recording, const struct raw_options *options)
{
	for (size_t i = 0; i < options->range_count; i++) {
		const struct address_filter_range *range = &options->ranges[i];
		recording->pt.filter = opening_format(
			recording, "%s%s%s 0x%" PRIx64 "/0x%" PRIx64, i ? recording->pt.filter : "",
			i ? "," : "", range->stops ? "stop" : "filter", range->start, range->size);
		if (!recording->pt.filter)
			return error_no_memory();
	}
	return NULL;
}

static struct hwt_error *load(struct recording *recording, const char *path, struct bytes *bytes,
			      const struct raw_options *options)
{
	recording->container = "raw trace";
	recording->kind = options->kind;
	recording->timed = options->timed;
	if (options->timebase.mult)
		recording->timebase = options->timebase;
	recording->pt = options->pt;
	recording->code_reader = options->code_reader;
	if (options->pt.filter) {
		recording->pt.filter = opening_format(recording, "%s", options->pt.filter);
		if (!recording->pt.filter)
			return error_no_memory();
	}

	struct hwt_error *error = add_ranges(recording, options);
	if (!error && options->pages)
		error = placed_code_add_pages(recording, options->pages);
	for (size_t i = 0; !error && i < options->images.count; i++)
		error = placed_code_add_image(recording, options->images.items[i]);
	if (!error)
		error = add_trace(recording, path, bytes);
	return error || options->kind != TRACE_CORESIGHT ? error
							 : add_etm_source(recording, options);
}

struct hwt_error *recording_open_raw(const char *path, struct bytes *mapped,
				     const struct raw_options *options,
				     struct recording **recording)
{
	*recording = NULL;
	struct recording *opened = opening_begin(path);
	return opened ? opening_end(opened, load(opened, path, mapped, options), recording)
		      : error_no_memory();
}

struct hwt_error *recording_open_bytes(struct bytes bytes, const struct raw_options *options,
				       struct recording **recording)
{
	*recording = NULL;
	if (!bytes.size)
		return error_new(HWT_ERROR_FORMAT, "the trace is empty");

	struct recording *opened = opening_begin("the trace");
	return opened ? opening_end(opened, load(opened, NULL, &bytes, options), recording)
		      : error_no_memory();
}
