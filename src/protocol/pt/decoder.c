#include "protocol/pt/decoder.h"

#include "flow/sideband.h"
#include "protocol/pt/chunks.h"
#include "protocol/pt/seek.h"
#include "protocol/pt/stretches.h"
#include "protocol/pt/unsynced.h"
#include "protocol/pt/walker.h"

struct pt_stream {
	pt_segments_t segments;
	struct pt_walker walker;
};

struct pt_decoder {
	struct decoder base;
	struct pt_setup setup;
	struct block_cache *_Atomic block_cache;
	struct pt_stream streams[];
};

static struct hwt_error *next_batch(struct decoder *base, size_t stream, struct batch *batch)
{
	return pt_walk(&((struct pt_decoder *)base)->streams[stream].walker, batch);
}

static uint64_t record_order(const struct decoder *base, moment_t record)
{
	const struct pt_setup *setup = &((const struct pt_decoder *)base)->setup;

	if (setup->timed)
		return sideband_ticks(setup->inputs.recording, record);
	return sideband_timeless_order(record + 1, 0);
}

static bool seek(struct decoder *base, size_t stream, uint64_t ns)
{
	struct pt_walker *walker = &((struct pt_decoder *)base)->streams[stream].walker;

	if (walker->state == PT_FINISHED || !pt_seek(&walker->cursor, &base->timebase, ns))
		return false;
	walker->state = PT_SEEKING_PSB;
	walker->switching = (struct pt_switching){0};
	pt_clock_forget(&walker->clock);
	return true;
}

static void close_decoder(struct decoder *base)
{
	struct pt_decoder *decoder = (struct pt_decoder *)base;

	for (size_t i = 0; i < base->stream_count; i++)
		vector_free(&decoder->streams[i].segments);
	pt_filters_free(&decoder->setup.filters);
	vector_free(&decoder->setup.switches.records);
	block_cache_free(decoder->block_cache);
	free(decoder);
}

static const struct decoder_ops ops = {next_batch, record_order, seek, close_decoder};

static const pt_segments_t *segments_of(const struct decoder *base, size_t stream)
{
	return &((const struct pt_decoder *)base)->streams[stream].segments;
}

static uint64_t stream_size(const struct decoder *base, size_t stream)
{
	const pt_segments_t *segments = segments_of(base, stream);
	return segments->count
		       ? vector_last(segments)->stream_offset + vector_last(segments)->bytes.size
		       : 0;
}

/* Without time, each AUX sample has its thread from the sample, which a walker must start at. */
static bool can_cut(const struct decoder *base, size_t stream)
{
	const struct pt_setup *setup = &((const struct pt_decoder *)base)->setup;
	return segments_of(base, stream)->count &&
	       (setup->timed || !setup->inputs.recording->aux_samples);
}

static struct flow_writer *open_walker(const struct decoder *base, size_t stream, uint64_t offset)
{
	const struct pt_setup *setup = &((const struct pt_decoder *)base)->setup;
	struct pt_walker *walker = malloc(sizeof(*walker));
	if (!walker)
		return NULL;

	pt_walker_init(walker, setup, &setup->inputs.recording->queues.items[stream],
		       segments_of(base, stream));
	if (offset)
		pt_start_before(walker, segments_of(base, stream), offset);
	return &walker->flow;
}

static struct hwt_error *walk(struct flow_writer *flow, struct batch *batch)
{
	return pt_walk(CONTAINER_OF(flow, struct pt_walker, flow), batch);
}

static void sign(const struct flow_writer *flow, struct signature *signature)
{
	pt_sign(CONTAINER_OF(flow, struct pt_walker, flow), signature);
}

static void close_walker(struct flow_writer *flow)
{
	free(CONTAINER_OF(flow, struct pt_walker, flow));
}

static const struct chunk_ops chunk_ops = {stream_size, can_cut, open_walker,
					   walk,	sign,	 close_walker};

static uint32_t event_kinds(const struct pt_config *config)
{
	uint32_t kinds =
		1U << EVENT_TRANSACTION | 1U << EVENT_PTWRITE | 1U << EVENT_PSB | 1U << EVENT_CBR;

	if (config->power_events)
		kinds |= 1U << EVENT_MWAIT | 1U << EVENT_PWRE | 1U << EVENT_EXSTOP |
			 1U << EVENT_PWRX;
	if (config->event_trace)
		kinds |= 1U << EVENT_CONTROL_FLOW;
	if (config->reports_interrupt_flag)
		kinds |= 1U << EVENT_INTERRUPT_FLAG;
	return kinds;
}

static struct hwt_error *set_up(struct pt_setup *setup, const struct decoder_inputs *inputs)
{
	const struct recording *recording = inputs->recording;
	const struct pt_config *config = pt_recorded_config(recording);

	*setup = (struct pt_setup){
		.inputs = *inputs,
		.timed = recording->timed,
		.quick = MAX(inputs->options.quick, config->branches && !config->tnt),
		.kernel_start = history_kernel_start(inputs->history),
		.hide_guests = recording->trace_event,
		.errata = pt_errata_of(config),
	};
	if (!pt_switches_find(&setup->switches, inputs))
		return error_no_memory();
	inputs->graph->watched[0] = setup->switches.switch_address;
	inputs->graph->watched[1] = setup->switches.recorder_address;
	if (!config->filter)
		return NULL;
	return error_wrap(pt_filters_parse(config->filter, &setup->filters), "%s", recording->path);
}

/* Without time, all of a CPU's trace goes to the last thread that it ran. */
static bool may_mix_threads(const struct pt_setup *setup, const struct trace_queue *queue)
{
	const struct recording *recording = setup->inputs.recording;

	return !setup->timed && !recording->aux_samples && queue->cpu >= 0 &&
	       history_count_switches(setup->inputs.history, queue->cpu, 0,
				      recording->sideband.count) > 1;
}

static struct hwt_error *open_streams(struct pt_decoder *decoder)
{
	struct pt_setup *setup = &decoder->setup;
	const struct recording *recording = setup->inputs.recording;
	const struct remaps *remaps = history_remaps(setup->inputs.history);
	pt_aux_ends_t ends = {0};

	setup->has_stretches = !setup->timed && !recording->aux_samples && remaps->all.count;
	bool ok = !setup->has_stretches || pt_find_aux_ends(recording, &ends);
	for (size_t i = 0; ok && i < recording->queues.count; i++) {
		struct pt_stream *stream = &decoder->streams[i];
		const struct trace_queue *queue = &recording->queues.items[i];
		ok = pt_find_segments(recording, queue, &stream->segments);
		decoder->base.losses[LOSS_UNSYNCED] +=
			pt_count_unsynced(recording, queue, &stream->segments);
		decoder->base.losses[LOSS_UNSURE_THREAD] += may_mix_threads(setup, queue);
		if (ok && setup->has_stretches)
			ok = pt_date_segments(recording, remaps, &ends, queue, &stream->segments);
		pt_walker_init(&stream->walker, setup, queue, &stream->segments);
	}
	vector_free(&ends);
	return ok ? NULL : error_no_memory();
}

struct hwt_error *pt_decoder_open(const struct decoder_inputs *inputs, struct decoder **result)
{
	const struct recording *recording = inputs->recording;
	const struct pt_config *config = pt_recorded_config(recording);
	size_t count = recording->queues.count;
	struct pt_decoder *decoder = calloc(1, sizeof(*decoder) + count * sizeof(struct pt_stream));
	if (!decoder)
		return error_no_memory();

	decoder->base = (struct decoder){
		.ops = &ops,
		.chunk_ops = &chunk_ops,
		.stream_count = count,
		.timed = recording->timed,
		.has_fine_time = recording->timed,
		.per_cpu = recording->per_cpu,
		.has_cycles = config->cyc || config->mtc || !recording->trace_event,
		.event_kinds = event_kinds(config),
		.timebase = recording->timebase,
	};
	struct hwt_error *error = set_up(&decoder->setup, inputs);
	decoder->setup.block_cache = &decoder->block_cache;
	decoder->base.walks_code = !decoder->setup.quick;
	if (!error)
		error = open_streams(decoder);
	if (error)
		close_decoder(&decoder->base);
	else
		*result = &decoder->base;
	return error;
}
