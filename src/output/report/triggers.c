#include "output/report/triggers.h"

#include "output/report/table.h"

enum {
	MOST_NOTED = 10,
	/* A trace dates a branch by its last timestamp, so its call lies a little off the mark's.
	 */
	WINDOW_MARGIN_NS = 50000,
};

static struct short_text window_of(const struct trigger *trigger)
{
	return format_window(
		(struct window){trigger->start - MIN(trigger->start, (uint64_t)WINDOW_MARGIN_NS),
				trigger->time + MIN(~trigger->time, (uint64_t)WINDOW_MARGIN_NS)});
}

bool triggers_note(const struct recording *recording, bool is_timed, trigger_line_taker *take,
		   void *context)
{
	size_t count = recording->triggers.count;
	struct text line = {0};

	for (size_t i = 0; i < MIN(count, MOST_NOTED + 1); i++) {
		const struct trigger *trigger = &recording->triggers.items[i];
		line.size = 0;
		if (i == MOST_NOTED) {
			text_printf(&line, "and %zu more, which `hwtrace info` lists", count - i);
		} else {
			text_printf(&line, "trigger %zu: ", i + 1);
			trigger_describe(trigger, &line);
			if (is_timed && trigger->duration)
				text_printf(&line, "; see --time %s", window_of(trigger).text);
		}
		if (!line.failed)
			take(context, line.data);
	}
	bool failed = line.failed;
	text_free(&line);
	return !failed;
}

static json_t *number_or_null(uint64_t number)
{
	return number ? json_integer((json_int_t)MIN(number, (uint64_t)INT64_MAX)) : json_null();
}

json_t *trigger_json(const struct trigger *trigger, bool is_timed)
{
	return json_pack("{so si si so so so ss so}", "function",
			 plain_text_json(trigger->function), "pid", trigger->pid, "tid",
			 trigger->tid, "fired_at_ns", number_or_null(trigger->time), "duration",
			 number_or_null(trigger->duration), "time",
			 is_timed ? json_string(window_of(trigger).text) : json_null(), "coverage",
			 trigger_coverage_name(trigger), "needed_size",
			 number_or_null(trigger->needed_size));
}
