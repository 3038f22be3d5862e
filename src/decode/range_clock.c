#include "decode/range_clock.h"

/* As many ranges as perf holds back. */
enum {
	REACH = 1023
};

void stamp_search_batch(struct stamp_search *search, const struct batch *batch, size_t first_step,
			size_t first_mark)
{
	for (size_t i = first_mark; i < batch->marks.count && search->outcome == STAMP_SOUGHT;
	     i++) {
		const struct mark *mark = &batch->marks.items[i];

		if (search->distance + mark->position - first_step > REACH ||
		    (mark->kind == MARK_ESTIMATE && mark->subkind == ESTIMATE_FROM_SIDEBAND)) {
			search->outcome = STAMP_OUT_OF_REACH;
		} else if (mark->kind == MARK_TIME) {
			uint64_t lead = (mark->instructions - search->broken_at) /
					RANGE_INSTRUCTIONS_A_UNIT;
			search->order = mark->time.order - MIN(lead, mark->time.order);
			search->outcome = STAMP_FOUND;
		} else if (mark->kind == MARK_CLOCK_BREAK) {
			search->broken_at = mark->instructions;
			search->distance++;
		}
	}
	search->distance += batch->steps.count - first_step;
	if (search->outcome == STAMP_SOUGHT && search->distance > REACH)
		search->outcome = STAMP_OUT_OF_REACH;
}

void range_clock_settle(struct range_clock *clock, const struct stamp_search *search)
{
	bool found = search->outcome == STAMP_FOUND;

	clock->order = MAX(clock->order, found ? search->order : clock->estimate.order);
	clock->state = found ? CLOCK_COUNTED_BACK : CLOCK_GUESSED;
}

static void take_stamp(struct range_clock *clock, uint64_t order)
{
	if (clock->state == CLOCK_RUNNING)
		clock->order = clock->next_stamp;
	else
		clock->remainder = 0;
	if (clock->state == CLOCK_GUESSED)
		clock->order = MAX(clock->order, order);
	clock->next_stamp = order;
	clock->state = CLOCK_RUNNING;
}

void range_clock_take(struct range_clock *clock, const struct mark *mark)
{
	if (mark->kind == MARK_TIME) {
		take_stamp(clock, mark->time.order);
		return;
	}
	if (mark->kind == MARK_ESTIMATE) {
		clock->estimate = mark->time;
		clock->has_hardware_time = mark->subkind == ESTIMATE_UNTIL_STAMP;
		if (!clock->has_hardware_time)
			clock->order = mark->time.order;
	}
	clock->broken_at = mark->instructions;
	if (clock->state != CLOCK_COUNTED_BACK)
		clock->state = CLOCK_ADRIFT;
}
