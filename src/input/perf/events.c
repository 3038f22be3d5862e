#include "input/perf/events.h"

struct hwt_error *perf_events_add(struct recording *recording, struct bytes attr, struct bytes ids)
{
	struct event event = {.ids = {ids.data, ids.size - ids.size % sizeof(uint64_t)}};
	memcpy(&event.attr, attr.data, MIN(attr.size, sizeof(event.attr)));
	if (!vector_push(&recording->events, event))
		return error_no_memory();

	for (struct reader reader = reader_of(ids); reader.left >= sizeof(uint64_t);) {
		uint64_t value = read_u64(&reader);
		struct event_id *id = perf_events_find_id(recording, value);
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
		struct event_id *id = perf_events_find_id(recording, read_u64(&body));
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
	const struct event_id *id = perf_events_find_id(recording, read_u64(&body));
	const char *name = read_string(&body);
	if (!body.overrun && (id || recording->events.count == 1))
		recording->events.items[id ? id->event : 0].name = name;
}
