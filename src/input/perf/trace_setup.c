#include "input/perf/trace_setup.h"

#include <inttypes.h>

#include "input/opening.h"
#include "input/perf/events.h"
#include "input/perf/file.h"
#include "protocol/coresight/metadata.h"
#include "protocol/pt/metadata.h"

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

static struct hwt_error *read_other_setup(struct recording *recording)
{
	if (recording->kind == TRACE_CORESIGHT) {
		struct hwt_error *error = etm_setup_read(recording);
		if (error)
			return error;
	} else if (recording->trace_info.size && recording->kind != TRACE_S390_CPUMSF) {
		struct reader info = reader_of(recording->trace_info);
		recording->trace_event = perf_events_of_pmu(recording, read_u64(&info));
	}
	vector_for_each(queue, &recording->queues)
		recording->per_cpu |= queue->cpu >= 0;
	recording->switches = switches_in_sideband(recording);
	return read_time_conversion(recording);
}

struct hwt_error *trace_setup_read(struct recording *recording)
{
	vector_for_each(event, &recording->events) {
		if (event->attr.sample_type & PERF_SAMPLE_AUX && event->attr.aux_sample_size)
			recording->aux_samples = true;
	}
	return recording->kind == TRACE_INTEL_PT ? pt_setup_read(recording)
						 : read_other_setup(recording);
}
