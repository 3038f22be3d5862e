#include "input/perf/trace_setup.h"

#include <inttypes.h>

#include "input/opening.h"
#include "input/perf/event_name.h"
#include "input/perf/file.h"

void trace_info_append(struct text *body, const uint64_t *words, size_t count)
{
	for (size_t i = 0; i < count; i++)
		text_append(body, (const char *)&(uint64_t){htole64(words[i])}, sizeof(uint64_t));
}

struct hwt_error *trace_setup_timebase(struct recording *recording, uint64_t shift, uint64_t mult,
				       uint64_t zero)
{
	if (mult && mult <= UINT32_MAX && shift <= 32) {
		recording->timebase = (struct timebase){
			.zero = zero, .mult = (uint32_t)mult, .shift = (uint32_t)shift};
		return NULL;
	}
	if (!recording->timed)
		return NULL;
	recording->timed = false;
	return opening_warn(recording,
			    "its clock conversion (multiplier %" PRIu64 ", shift %" PRIu64
			    ") is impossible, so the trace's timestamps are not used",
			    mult, shift);
}

static struct hwt_error *read_time_conversion(struct recording *recording)
{
	struct reader reader = reader_of(recording->perf_file->time_conversion);
	uint64_t shift = read_u64(&reader);
	uint64_t mult = read_u64(&reader);
	uint64_t zero = read_u64(&reader);
	uint64_t epoch = read_u64(&reader);
	uint64_t mask = read_u64(&reader);
	bool has_zero = read_u8(&reader);
	bool narrow = read_u8(&reader);

	/* The older form ends after `zero`, and was written only if it was of use. */
	recording->timed = reader.overrun ? mult != 0 : has_zero;
	struct hwt_error *error = trace_setup_timebase(recording, shift, mult, zero);
	if (recording->timed && narrow) {
		recording->timebase.epoch = epoch;
		recording->timebase.mask = mask;
	}
	return error;
}

static enum switch_source switches_in_sideband(const struct recording *recording)
{
	enum switch_source source = SWITCH_NONE;
	vector_for_each(event, &recording->events) {
		if (event->next_pid_offset)
			source = SWITCH_TRACEPOINT;
	}
	for (moment_t i = 0; i < recording->sideband.count; i++) {
		uint32_t type = recording_record_type(recording, i);
		if (type == PERF_RECORD_SWITCH_CPU_WIDE)
			return SWITCH_CPU_WIDE;
		if (type == PERF_RECORD_SWITCH)
			source = SWITCH_PER_TASK;
	}
	return source;
}

const struct event *perf_events_of_pmu(const struct recording *recording, uint64_t type)
{
	vector_for_each(event, &recording->events) {
		if (event->attr.type == type)
			return event;
	}
	return NULL;
}

struct hwt_error *trace_setup_from_sideband(struct recording *recording)
{
	vector_for_each(queue, &recording->queues)
		recording->per_cpu |= queue->cpu >= 0;
	recording->switches = switches_in_sideband(recording);
	return read_time_conversion(recording);
}

struct hwt_error *trace_setup_from_pmu_type(struct recording *recording)
{
	struct reader info = reader_of(recording->trace_info);

	if (info.left)
		recording->trace_event = perf_events_of_pmu(recording, read_u64(&info));
	return trace_setup_from_sideband(recording);
}

/* A kernel scales even a counter of 1 GHz by a large multiplier and a shift. */
static bool has_emulators_clock(const struct recording *recording)
{
	const struct timebase *timebase = &recording->timebase;
	return recording->perf_file->time_conversion.size && timebase->mult == 1 &&
	       !timebase->shift && !timebase->zero && recording->trace_event->attr.use_clockid;
}

void trace_setup_infer_header(struct recording *recording, const char *architecture,
			      const char *event_name)
{
	struct recording_origin *origin = &recording->origin;
	struct event *event =
		&recording->events.items[recording->trace_event - recording->events.items];

	if (!recording->is_partial)
		return;
	if (!origin->architecture)
		origin->architecture = architecture;
	if (!origin->cpu_description && has_emulators_clock(recording))
		origin->cpu_description = EMULATED_CPU_DESCRIPTION;
	if (!strcmp(event->name, event_name_of(&event->attr).text))
		event->name = event_name;
}
