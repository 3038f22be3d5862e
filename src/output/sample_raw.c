#include "output/sample_raw.h"

enum {
	/* In the flags of an Event Trace event, beside its type and vector. */
	EVT_PAYLOAD_MASK = 0xff1f,
	EVT_EXACT_IP_BIT = 7,
	EVT_COUNT_SHIFT = 16,
	CBR_NOMINAL_SHIFT = 16,
};

uint64_t core_khz(unsigned ratio, const struct recording *recording)
{
	uint32_t nominal = recording->pt.nominal_ratio;
	uint64_t tsc_hz = timebase_ticks_in(&recording->timebase, 1000000000);

	/* Where the TSC's rate is unknown, the bus runs at its usual 100 MHz. */
	return ratio * (nominal && recording->timebase.shift ? tsc_hz / nominal / 1000 : 100000);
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
		fill(raw, (uint16_t)payload | recording->pt.nominal_ratio << CBR_NOMINAL_SHIFT,
		     (uint32_t)core_khz((uint8_t)payload, recording), 1);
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
