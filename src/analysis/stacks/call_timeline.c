#include "analysis/stacks/call_timeline.h"

#include "analysis/stacks/call_events.h"

/* A run lasts from where a thread's stack is begun or resumed until it is empty. */
struct late_caller {
	uint64_t run;
	const struct function *function;
};

struct thread_lane {
	/* By run, and then from the inside out. */
	VECTOR(struct late_caller) late_callers;
	size_t next_late_caller;
	uint64_t run;
	/* The outermost frame has made a tail call, so the next is of the same run. */
	bool run_goes_on;
	VECTOR(struct call_span) open;
	/* How many of those the output knows of. */
	size_t begun;
};

struct pass {
	struct call_observer observer;
	struct call_timeline *timeline;
	/* Of the survey: the longest call. */
	uint64_t longest;
};

static struct call_timeline *timeline_of(struct call_observer *observer)
{
	return ((struct pass *)observer)->timeline;
}

static void run_out_of_memory(struct call_observer *observer)
{
	if (!timeline_of(observer)->error)
		timeline_of(observer)->error = error_no_memory();
	observer->failed = true;
}

/* NULL once the pass has failed. */
static struct thread_lane *lane_of(struct call_observer *observer, const struct call_thread *thread)
{
	struct call_timeline *timeline = timeline_of(observer);

	while (unlikely(thread->index >= timeline->lanes.count) && !timeline->error)
		if (!vector_push(&timeline->lanes, (struct thread_lane){0}))
			run_out_of_memory(observer);
	if (likely(!timeline->error))
		return &timeline->lanes.items[thread->index];
	observer->failed = true;
	return NULL;
}

static uint64_t duration(const struct call_timeline *timeline, struct clocks start,
			 struct clocks end)
{
	return call_timeline_position(timeline, end) - call_timeline_position(timeline, start);
}

/* For the entry of an outermost frame. */
static bool begins_run(struct thread_lane *lane)
{
	lane->run += !lane->run_goes_on;
	return !lane->run_goes_on;
}

static void survey_enter(struct call_observer *observer, struct call_thread *thread,
			 struct frame *frame, bool is_resumed)
{
	struct call_timeline *timeline = timeline_of(observer);
	struct thread_lane *lane = thread->frames.count == 1 ? lane_of(observer, thread) : NULL;

	(void)is_resumed;
	if (lane && begins_run(lane))
		timeline->first_position = MIN(timeline->first_position,
					       call_timeline_position(timeline, frame->start));
}

static void survey_leave(struct call_observer *observer, struct call_thread *thread,
			 struct frame *frame, enum call_end how)
{
	struct pass *pass = (struct pass *)observer;
	struct thread_lane *lane = thread->frames.count == 1 ? lane_of(observer, thread) : NULL;
	if (!lane)
		return;

	lane->run_goes_on = how == CALL_REPLACED;
	pass->longest = MAX(pass->longest, duration(pass->timeline, frame->start, thread->now));
}

static void survey_enclose(struct call_observer *observer, struct call_thread *thread,
			   struct frame *frame)
{
	struct thread_lane *lane = lane_of(observer, thread);

	if (lane &&
	    !vector_push(&lane->late_callers, (struct late_caller){lane->run, frame->function}))
		run_out_of_memory(observer);
}

/* The output's error is the cause of any other. */
static struct hwt_error *take_error(struct call_timeline *timeline, struct hwt_error *error)
{
	if (timeline->error) {
		error_free(error);
		error = timeline->error;
		timeline->error = NULL;
	}
	return error;
}

struct hwt_error *call_timeline_survey(struct call_timeline *timeline, struct session *session)
{
	/* It cares only for outermost frames, and an excerpt has none. */
	static const struct digest_ops ops =
		CALL_EVENTS_OPS(call_events_of_none, call_events_ignore);
	struct pass pass = {
		{survey_enter, survey_leave, survey_enclose, .digest_ops = &ops}, timeline, 0};

	timeline->is_timed = calls_are_timed(session);
	timeline->first_position = UINT64_MAX;
	struct hwt_error *error =
		take_error(timeline, calls_follow(&timeline->calls, session, &pass.observer));
	if (error)
		return error;
	if (timeline->first_position == UINT64_MAX)
		return error_new(HWT_ERROR_USAGE, "there are no calls to export: %s",
				 session->losses.counts.of[LOSS_MISSING_CODE]
					 ? "the traced code was not found (see --symfs)"
					 : "no code ran in the times, threads and CPUs chosen");
	if (pass.longest < timeline->min_duration)
		return error_new(HWT_ERROR_USAGE,
				 "--min-duration leaves out every call: the longest takes %llu %s",
				 (unsigned long long)pass.longest,
				 timeline->is_timed ? "ns" : "instructions");
	return NULL;
}

/* All of these are known to be long enough. */
static void begin_open_spans(struct call_timeline *timeline, struct thread_lane *lane,
			     uint32_t thread)
{
	for (; lane->begun < lane->open.count; lane->begun++) {
		struct call_span *span = &lane->open.items[lane->begun];
		span->id = ++timeline->span_count;
		span->parent = lane->begun ? span[-1].id : 0;
		span->depth = lane->begun + 1;
		if (timeline->begin)
			timeline->begin(timeline, thread, span);
	}
}

static ALWAYS_INLINE void open_span(struct call_observer *observer, struct thread_lane *lane,
				    const struct function *function, struct clocks start,
				    bool is_guessed, bool is_resumed)
{
	if (!vector_push(&lane->open, (struct call_span){.function = function,
							 .start = start,
							 .is_guessed = is_guessed,
							 .is_resumed = is_resumed}))
		run_out_of_memory(observer);
}

static void open_late_callers(struct call_observer *observer, struct thread_lane *lane,
			      struct clocks start)
{
	const struct late_caller *callers = lane->late_callers.items;
	size_t first = lane->next_late_caller;

	while (lane->next_late_caller < lane->late_callers.count &&
	       callers[lane->next_late_caller].run <= lane->run)
		lane->next_late_caller++;
	for (size_t i = lane->next_late_caller; i > first; i--)
		open_span(observer, lane, callers[i - 1].function, start, true, false);
}

static void enter(struct call_observer *observer, struct call_thread *thread, struct frame *frame,
		  bool is_resumed)
{
	struct thread_lane *lane = lane_of(observer, thread);
	if (!lane)
		return;

	if (thread->frames.count == 1 && begins_run(lane))
		open_late_callers(observer, lane, frame->start);
	open_span(observer, lane, frame->function, frame->start, frame->is_guessed, is_resumed);
}

static ALWAYS_INLINE void close_span(struct call_timeline *timeline, struct thread_lane *lane,
				     uint32_t thread, struct clocks now, enum call_end how)
{
	const struct call_span *span = vector_last(&lane->open);
	/* An inlined call can be resumed only to be ended. */
	bool is_empty = unlikely(span->is_resumed) && span->function->is_inlined &&
			span->start.instructions == now.instructions &&
			lane->begun < lane->open.count;

	if (!is_empty && (!timeline->max_depth || lane->open.count <= timeline->max_depth) &&
	    duration(timeline, span->start, now) >= timeline->min_duration) {
		begin_open_spans(timeline, lane, thread);
		timeline->end(timeline, thread, span, now, how);
		lane->begun--;
	}
	lane->open.count--;
}

static void leave(struct call_observer *observer, struct call_thread *thread, struct frame *frame,
		  enum call_end how)
{
	struct thread_lane *lane = lane_of(observer, thread);

	(void)frame;
	if (!lane || !lane->open.count)
		return;
	if (thread->frames.count == 1)
		lane->run_goes_on = how == CALL_REPLACED;
	close_span(timeline_of(observer), lane, thread->index, thread->now, how);
}

static struct call_observer *make_digest(const struct call_observer *observer)
{
	const struct call_timeline *timeline = ((const struct pass *)observer)->timeline;

	return call_events_new(observer->digest_ops,
			       (struct call_filter){timeline->min_duration, timeline->is_timed,
						    timeline->max_depth, NULL});
}

static void join(struct call_observer *observer, struct call_thread *thread,
		 const struct call_observer *digest, size_t number, struct seam seam)
{
	size_t count;
	const struct call_event *events = call_events_of(digest, number, &count);
	struct call_timeline *timeline = timeline_of(observer);
	struct thread_lane *lane = lane_of(observer, thread);

	for (size_t i = 0; i < count && !timeline->error; i++) {
		struct call_event event = events[i];

		clocks_add(&event.when, seam.offset);
		if (event.function)
			open_span(observer, lane, event.function, event.when, event.is_guessed,
				  false);
		else
			close_span(timeline, lane, thread->index, event.when, event.how);
	}
}

/* Its span has been open since the run began. */
static void enclose(struct call_observer *observer, struct call_thread *thread, struct frame *frame)
{
	(void)observer, (void)thread, (void)frame;
}

static void gap(struct call_observer *observer, struct call_thread *thread,
		const struct call_gap *gap)
{
	struct call_timeline *timeline = timeline_of(observer);

	if (lane_of(observer, thread) &&
	    (gap->fault || duration(timeline, gap->start, gap->end) >= timeline->min_duration))
		timeline->gap(timeline, thread->index, gap);
}

struct hwt_error *call_timeline_follow(struct call_timeline *timeline, struct session *session)
{
	static const struct digest_ops ops = CALL_EVENTS_OPS(make_digest, join);
	struct pass pass = {{enter, leave, enclose, gap, .digest_ops = &ops}, timeline, 0};

	vector_for_each(lane, &timeline->lanes) {
		lane->run = 0;
		lane->run_goes_on = false;
	}
	return take_error(timeline, calls_follow_again(&timeline->calls, session, &pass.observer));
}

void call_timeline_free(struct call_timeline *timeline)
{
	vector_for_each(lane, &timeline->lanes) {
		vector_free(&lane->late_callers);
		vector_free(&lane->open);
	}
	vector_free(&timeline->lanes);
	calls_free(&timeline->calls);
	error_free(timeline->error);
}

const char *call_end_name(enum call_end how)
{
	static const char *const names[] = {
		[CALL_RETURNED] = "returned",	  [CALL_REPLACED] = "replaced",
		[CALL_UNWOUND] = "unwound",	  [CALL_SUSPENDED] = "suspended",
		[CALL_UNFINISHED] = "unfinished",
	};
	return names[how];
}
