#include "record/emulate/call_timer.h"

static bool is_timed(const struct call_timer *timer)
{
	return timer->capture->plan->specs[WATCH_TRIGGER].is_timed;
}

static bool prepare(struct call_timer *timer, struct timed_call call, uint64_t duration)
{
	timer->slow = call;
	timer->trigger = (struct trigger){.time = timer->tracer->encoder->now,
					  .start = call.start,
					  .duration = duration,
					  .pid = timer->pid,
					  .tid = timer->tid};
	return true;
}

static bool take_mark(struct call_listener *listener, enum visit_mark mark)
{
	struct call_timer *timer = (struct call_timer *)listener;
	const struct tracer *tracer = timer->tracer;
	struct timed_call call = {tracer->encoder->now, tracer->spent_ns, timer->delivered,
				  timer->pauses, mark == MARK_INHERIT || tracer->is_paused};

	if (!is_timed(timer))
		return mark == MARK_ENTER && !tracer->is_paused && prepare(timer, call, 0);
	if (mark != MARK_LEAVE) {
		timer->capture->out_of_memory |= !vector_push(&timer->open, call);
		return false;
	}
	if (!timer->open.count)
		return false;

	call = timer->open.items[--timer->open.count];
	uint64_t duration = MAX(tracer->spent_ns - call.spent_ns, 1U);
	return !tracer->is_paused && capture_judge_call(timer->capture, duration) &&
	       prepare(timer, call, duration);
}

static void fire(struct call_listener *listener)
{
	struct call_timer *timer = (struct call_timer *)listener;
	const struct timed_call *call = &timer->slow;

	if (capture_is_complete(timer->capture))
		return;
	/* The last piece of trace can push the call's first one out. */
	tracer_cut(timer->tracer);
	if (is_timed(timer) && call->delivered < timer->dropped_up_to) {
		timer->trigger.coverage = COVERAGE_RING_TOO_SMALL;
		timer->trigger.needed_size = timer->delivered - call->delivered;
	} else if (call->lacks_start || call->pauses != timer->pauses) {
		timer->trigger.coverage = COVERAGE_INTERRUPTED;
	}
	timer->save(timer->owner, timer->trigger);
}

void call_timer_attach(struct call_timer *timer, struct tracer *tracer)
{
	timer->listener = (struct call_listener){take_mark, fire};
	timer->tracer = tracer;
	tracer->listener = &timer->listener;
}

void call_timer_free(struct call_timer *timer)
{
	vector_free(&timer->open);
}
