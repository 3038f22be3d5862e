#include "input/raw.h"

#include "input/guess_framing.h"
#include "input/opening.h"
#include "input/placed_code.h"

static struct hwt_error *add_trace(struct recording *recording, const char *path)
{
	struct trace_buffer buffer = {0};
	struct hwt_error *error = opening_map_input(recording, path, &buffer.bytes);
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

static struct hwt_error *load(struct recording *recording, const char *path,
			      const struct raw_options *options)
{
	recording->container = "raw trace";
	recording->kind = options->kind;
	recording->timed = options->timed;
	if (options->timebase.mult)
		recording->timebase = options->timebase;
	recording->pt = options->pt;
	if (options->pt.filter) {
		recording->pt.filter = opening_format(recording, "%s", options->pt.filter);
		if (!recording->pt.filter)
			return error_no_memory();
	}

	struct hwt_error *error = NULL;
	if (options->pages)
		error = placed_code_add_pages(recording, options->pages);
	for (size_t i = 0; !error && i < options->images.count; i++)
		error = placed_code_add_image(recording, options->images.items[i]);
	if (!error)
		error = add_trace(recording, path);
	return error || options->kind != TRACE_CORESIGHT ? error
							 : add_etm_source(recording, options);
}

struct hwt_error *recording_open_raw(const char *path, const struct raw_options *options,
				     struct recording **recording)
{
	*recording = NULL;
	struct recording *opened = opening_begin(path);
	return opened ? opening_end(opened, load(opened, path, options), recording)
		      : error_no_memory();
}
