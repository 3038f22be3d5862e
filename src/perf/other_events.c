#include "perf/sampler.h"

static void catch_up(struct other_events *others, const struct recording *recording,
		     const struct trace_queue *queue, moment_t moment)
{
	for (; others->moment < moment; others->moment++) {
		if (recording_record_type(recording, others->moment) !=
		    PERF_RECORD_AUX_OUTPUT_HW_ID)
			continue;
		struct record record;
		recording_record(recording, others->moment, &record);
		bool is_ours =
			queue->cpu >= 0 ? record.cpu == queue->cpu : record.tid == queue->tid;
		if (is_ours && record.hardware_id < OTHER_MAX_COUNTERS)
			others->on_counter[record.hardware_id] = record.event;
	}
}

const struct event *other_events_first(const struct recording *recording)
{
	vector_for_each(event, &recording->events)
		if (event->attr.aux_output)
			return event;
	return NULL;
}

static uint64_t detail_or(const struct sampler *sampler, enum other_detail type, uint64_t fallback)
{
	for (size_t i = 0; i < sampler->detail_count; i++)
		if (sampler->details[i].type == type)
			return sampler->details[i].value;
	return fallback;
}

static void give(struct sampler *sampler, const struct mark *mark, const struct event *event)
{
	const struct session *session = sampler->session;
	const struct perf_event_attr *attr = &event->attr;
	uint64_t ip = detail_or(sampler, OTHER_IP, mark->from);
	uint64_t ticks = detail_or(sampler, OTHER_TICKS, 0);
	uint64_t ns = ticks ? timebase_ns(&session->recording->timebase, ticks) : sampler->now.ns;
	struct record record = {
		.type = PERF_RECORD_SAMPLE,
		.misc = PERF_RECORD_MISC_EXACT_IP |
			(ip >= history_kernel_start(session->history) ? PERF_RECORD_MISC_KERNEL
								      : PERF_RECORD_MISC_USER),
		.event = event,
		.pid = sampler->context.task.pid,
		.tid = sampler->context.task.tid,
		.cpu = sampler->context.cpu,
		.time = attr->sample_type & PERF_SAMPLE_TIME ? ns : 0,
		.sample = {.ip = ip,
			   .period = attr->freq ? 0 : attr->sample_period,
			   .next_pid = -1},
	};

	if (attr->sample_type & PERF_SAMPLE_ADDR)
		record.sample.address = detail_or(sampler, OTHER_DATA_ADDRESS, 0);
	if (sampler->session->samples_to_skip)
		sampler->session->samples_to_skip--;
	else
		sampler->sink->other_sample(sampler->sink, &record, mark->payload);
}

void other_events_give(struct sampler *sampler, const struct mark *mark)
{
	const struct recording *recording = sampler->session->recording;
	const struct event *fallback = other_events_first(recording);
	uint64_t counters = detail_or(sampler, OTHER_COUNTERS, 0);
	if (!fallback || !sampler->itrace->other_events)
		return;

	catch_up(&sampler->others, recording, &recording->queues.items[sampler->stream],
		 mark->payload);
	/* Older kernels do not say which counter an event has, and allow only one. */
	do {
		const struct event *event =
			counters ? sampler->others.on_counter[__builtin_ctzll(counters)] : NULL;
		give(sampler, mark, event ? event : fallback);
		counters = event ? counters & (counters - 1) : 0;
	} while (counters);
}
