#include "input/trigger.h"

#include <endian.h>
#include <inttypes.h>

#include "base/duration.h"

void trigger_put(const struct trigger *trigger, struct text *out)
{
	const uint64_t numbers[] = {trigger->time,	    trigger->start,
				    trigger->duration,	    (uint32_t)trigger->pid,
				    (uint32_t)trigger->tid, trigger->coverage,
				    trigger->needed_size};

	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
		text_append(out, (const char *)&(uint64_t){htole64(numbers[i])}, sizeof(uint64_t));
	text_append(out, trigger->function, strnlen(trigger->function, TRIGGER_NAME_MAX));
	text_append(out, "", 1);
}

struct trigger trigger_read(struct reader *body)
{
	struct trigger trigger = {.time = read_u64(body)};
	uint64_t start = read_u64(body);

	trigger.start = MIN(start, trigger.time);
	trigger.duration = read_u64(body);
	trigger.pid = (int32_t)read_u64(body);
	trigger.tid = (int32_t)read_u64(body);
	uint64_t coverage = read_u64(body);
	trigger.coverage = coverage < COVERAGES ? coverage : COVERAGE_UNKNOWN;
	trigger.needed_size = read_u64(body);
	trigger.function = read_string(body);
	return trigger;
}

const char *trigger_coverage_name(const struct trigger *trigger)
{
	static const char *const names[COVERAGES] = {
		[COVERAGE_WHOLE] = "whole",
		[COVERAGE_RING_TOO_SMALL] = "ring_too_small",
		[COVERAGE_INTERRUPTED] = "interrupted",
		[COVERAGE_UNKNOWN] = "unknown",
	};
	return names[trigger->coverage];
}

static void describe_coverage(const struct trigger *trigger, struct text *out)
{
	bool in_mib = trigger->needed_size >> 20;

	if (trigger->coverage == COVERAGE_RING_TOO_SMALL)
		text_printf(out,
			    "; the ring was too small for the call, and -S%" PRIu64 "%s would do",
			    trigger->needed_size >> (in_mib ? 20 : 10), in_mib ? "M" : "K");
	else if (trigger->coverage == COVERAGE_INTERRUPTED)
		text_printf(out, "; the trace was off for a part of the call");
	else if (trigger->coverage == COVERAGE_UNKNOWN)
		text_printf(out,
			    "; the ring had wrapped, and may have been too small for the call");
}

void trigger_describe(const struct trigger *trigger, struct text *out)
{
	for (const char *at = trigger->function, *end = at + strlen(at); at < end;) {
		size_t size = printable_size(at, end - at);
		text_append(out, size ? at : "?", MAX(size, 1U));
		at += MAX(size, 1U);
	}
	if (trigger->duration)
		text_printf(out, " took %s", duration_text(trigger->duration).text);
	else
		text_printf(out, " was called");
	text_printf(out, " in thread %" PRId32, trigger->tid);
	describe_coverage(trigger, out);
}
