#include "perf/inject/inject_events.h"

/* A reader needs a tracepoint's format, from a section that we do not write. */
bool inject_loses_event(const struct event *event)
{
	return event->attr.type == PERF_TYPE_TRACEPOINT;
}

static bool has_own_samples(const struct event *event, const struct recording *recording)
{
	const struct perf_event_attr *attr = &event->attr;
	bool is_dummy = attr->type == PERF_TYPE_SOFTWARE && attr->config == PERF_COUNT_SW_DUMMY;

	return event != recording->trace_event && !is_dummy && !inject_loses_event(event);
}

static uint64_t first_free_id(const struct recording *recording)
{
	uint64_t highest = 0;
	vector_for_each(event, &recording->events)
		for (struct reader ids = reader_of(event->ids); ids.left;) {
			uint64_t id = read_u64(&ids);
			highest = MAX(highest, id);
		}
	return highest + SYNTHESIZED_ID_OFFSET;
}

/*
 * The new file has no deferred frames, and no trace to pause or resume. Older readers refuse an
 * event that asks for either, and older kernel headers have no names for them.
 */
static void forget_newer_requests(struct perf_event_attr *attr)
{
	const uint64_t defer_callchain_and_output = UINT64_C(3) << 38;
	uint8_t *flags = (uint8_t *)attr + offsetof(struct perf_event_attr, read_format) + 8;
	uint8_t *aux_action =
		(uint8_t *)attr + offsetof(struct perf_event_attr, aux_sample_size) + 4;

	memcpy(flags, &(uint64_t){load_le(flags, 8) & ~defer_callchain_and_output}, 8);
	memset(aux_action, 0, sizeof(uint32_t));
}

/* It gets `spare_id` if it has no ids of its own. NULL when memory runs out. */
static struct written_event *add_event(struct injected_events *events, const struct event *event,
				       uint64_t spare_id)
{
	size_t own = event->ids.size / sizeof(uint64_t), count = MAX(own, 1);
	struct written_id *ids = arena_alloc(&events->arena, count * sizeof(*ids));
	if (!ids)
		return NULL;

	struct reader reader = reader_of(event->ids);
	for (size_t i = 0; i < count; i++)
		ids[i] = (struct written_id){own ? read_u64(&reader) : spare_id, 0, -1, -1};

	struct written_event *written = &events->all.items[events->all.count++];
	*written = (struct written_event){event->attr, event->name, ids, count};
	written->attr.sample_type |= PERF_SAMPLE_IDENTIFIER;
	written->attr.sample_id_all = true;
	forget_newer_requests(&written->attr);
	return written;
}

static bool add_synthesized(struct injected_events *events, const struct recording *recording,
			    uint64_t *next_id)
{
	for (size_t i = 0; i < SYNTHESIZED_EVENTS; i++) {
		if (!events->source.events[i].name)
			continue;
		struct written_event *event =
			add_event(events, &events->source.events[i], (*next_id)++);
		if (!event)
			return false;

		struct perf_event_attr *attr = &event->attr;
		/* perf wants the same in all events of a file. */
		attr->read_format = recording->events.items[0].attr.read_format;
		/* Without the hardware's index, which AutoFDO does not know. */
		if (attr->sample_type & PERF_SAMPLE_BRANCH_STACK)
			attr->branch_sample_type = PERF_SAMPLE_BRANCH_ANY;
		events->synthesized[i] = event;
	}
	return true;
}

static bool add_recorded(struct injected_events *events, const struct recording *recording,
			 uint64_t *next_id)
{
	for (size_t i = 0; i < recording->events.count; i++) {
		const struct event *event = &recording->events.items[i];
		if (!has_own_samples(event, recording))
			continue;
		events->recorded[i] = add_event(events, event, (*next_id)++);
		if (!events->recorded[i])
			return false;
	}
	return true;
}

struct hwt_error *injected_events_init(struct injected_events *events,
				       const struct session *session,
				       const struct inject_options *options)
{
	const struct recording *recording = session->recording;
	uint64_t next_id = first_free_id(recording);

	synthesized_events_init(&events->source, session, &options->itrace);
	events->recorded = calloc(recording->events.count, sizeof(const struct written_event *));
	if (!events->recorded ||
	    !vector_reserve(&events->all, SYNTHESIZED_EVENTS + recording->events.count) ||
	    !add_synthesized(events, recording, &next_id) ||
	    (!options->strip && !add_recorded(events, recording, &next_id)))
		return error_no_memory();
	if (!events->all.count)
		return error_new(HWT_ERROR_USAGE,
				 "%s: --itrace asks for no kind of sample that its trace can give",
				 recording->path);
	return NULL;
}

void injected_events_free(struct injected_events *events)
{
	vector_free(&events->all);
	free(events->recorded);
	arena_free(&events->arena);
}
