#include "perf/sample_raw.h"

enum {
	/* In the flags of an Event Trace event, beside its type and vector. */
	EVT_PAYLOAD_MASK = 0xff1f,
	EVT_EXACT_IP_BIT = 7,
	EVT_COUNT_SHIFT = 16,
	CBR_NOMINAL_SHIFT = 16,
};

struct core_speed core_speed_of(uint8_t ratio, const struct recording *recording)
{
	uint32_t nominal = recording->nominal_ratio;
	uint64_t tsc_hz = timebase_ticks_in(&recording->timebase, 1000000000);

	/* Where the TSC's rate is unknown, the bus runs at its usual 100 MHz. */
	uint64_t bus_khz = nominal && recording->timebase.shift ? tsc_hz / nominal / 1000 : 100000;
	return (struct core_speed){ratio, nominal, ratio * bus_khz};
}

struct core_speed core_speed_of_raw(struct bytes raw)
{
	struct reader reader = reader_of(raw);
	uint32_t flags = read_u32(&reader);

	return (struct core_speed){flags, flags >> CBR_NOMINAL_SHIFT, read_u32(&reader)};
}

static void fill(struct sample_raw *raw, uint32_t flags, uint64_t word, size_t word_count)
{
	raw->size = sizeof(raw->flags) + word_count * sizeof(word);
	raw->flags = flags;
	raw->words[0] = word;
}

static void fill_control_flow(struct sample_raw *raw, const struct sample *sample)
{
	size_t count = sample->detail_count;

	fill(raw,
	     (sample->payload & EVT_PAYLOAD_MASK) | sample->exact_ip << EVT_EXACT_IP_BIT |
		     count << EVT_COUNT_SHIFT,
	     0, 2 * count);
	for (size_t i = 0; i < count; i++) {
		raw->words[2 * i] = sample->details[i].type;
		raw->words[2 * i + 1] = sample->details[i].value;
	}
}

void sample_raw_of(const struct sample *sample, const struct recording *recording,
		   struct sample_raw *raw)
{
	uint64_t payload = sample->payload;

	switch (sample->event) {
	case EVENT_PTWRITE:
		fill(raw, sample->exact_ip, payload, 1);
		break;
	case EVENT_PSB:
	case EVENT_MWAIT:
	case EVENT_PWRE:
	case EVENT_PWRX:
		fill(raw, 0, payload, 1);
		break;
	case EVENT_EXSTOP:
		fill(raw, sample->exact_ip, 0, 0);
		break;
	case EVENT_CBR:
		fill(raw, (uint16_t)payload | recording->nominal_ratio << CBR_NOMINAL_SHIFT,
		     core_speed_of(payload, recording).khz, 1);
		break;
	case EVENT_CONTROL_FLOW:
		fill_control_flow(raw, sample);
		break;
	case EVENT_INTERRUPT_FLAG:
		fill(raw, (payload != 0) | sample->at_branch << 1,
		     sample->at_branch ? sample->target : 0, 1);
		break;
	default:
		raw->size = 0;
	}
}

static void parse_control_flow(struct sample *sample, uint32_t flags, struct reader *reader,
			       struct sample_detail *details)
{
	sample->payload = flags & EVT_PAYLOAD_MASK;
	sample->exact_ip = flags >> EVT_EXACT_IP_BIT & 1;
	sample->details = details;
	sample->detail_count = MIN(flags >> EVT_COUNT_SHIFT, SAMPLE_MAX_DETAILS);
	for (size_t i = 0; i < sample->detail_count; i++) {
		details[i].type = (uint8_t)read_u64(reader);
		details[i].value = read_u64(reader);
	}
}

struct sample sample_of_raw(enum event_kind kind, struct bytes raw, struct sample_detail *details)
{
	struct reader reader = reader_of(raw);
	uint32_t flags = read_u32(&reader);
	struct sample sample = {.kind = SAMPLE_EVENT, .event = kind, .exact_ip = flags & 1};

	if (kind == EVENT_CONTROL_FLOW) {
		parse_control_flow(&sample, flags, &reader, details);
	} else if (kind == EVENT_INTERRUPT_FLAG) {
		sample.payload = flags & 1;
		sample.at_branch = flags & 2;
	} else {
		sample.payload = read_u64(&reader);
	}
	return sample;
}
