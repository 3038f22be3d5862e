#include "analysis/stacks/call_select.h"

#include <inttypes.h>

#include "analysis/stacks/call_events.h"
#include "analysis/stacks/call_survey.h"

static void ignore_entry(struct call_observer *observer, struct call_thread *thread,
			 struct frame *frame, bool is_resumed)
{
	(void)observer, (void)thread, (void)frame, (void)is_resumed;
}

static void ignore_end(struct call_observer *observer, struct call_thread *thread,
		       struct frame *frame, enum call_end how)
{
	(void)observer, (void)thread, (void)frame, (void)how;
}

static void ignore_caller(struct call_observer *observer, struct call_thread *thread,
			  struct frame *frame)
{
	(void)observer, (void)thread, (void)frame;
}

static bool has_pieces(const struct selected_call *call)
{
	vector_for_each(edges, &call->edges)
		if (edges->count)
			return true;
	return false;
}

/* The gate does the work, in a pass that nobody else listens to. */
static struct hwt_error *find_pieces(struct session *session, struct call_survey *survey,
				     const struct named_call *chosen)
{
	static const struct digest_ops ops =
		CALL_EVENTS_OPS(call_events_of_none, call_events_ignore);
	struct call_observer observer = {ignore_entry, ignore_end, ignore_caller,
					 .digest_ops = &ops};
	struct selected_call *call = &session->call;

	*call = (struct selected_call){
		.state = CALL_SOUGHT,
		.name = strdup(survey->function->function->name),
		.image = survey->function->function->image,
		.is_inlined = chosen->is_inlined,
		.thread_index = chosen->thread->index,
		.first_instruction = chosen->first_instruction,
		.number = chosen->number,
	};
	if (!call->name || !vector_extend_to(&call->edges, session->decoder->stream_count))
		return error_no_memory();

	struct hwt_error *error = calls_follow_again(&survey->named.calls, session, &observer);
	if (!error && observer.failed)
		return error_no_memory();
	if (!error && !has_pieces(call))
		return error_new(HWT_ERROR_FORMAT,
				 "the trace has nothing of call #%" PRIu64 " of %s", call->number,
				 call->name);
	call->state = CALL_FOUND;
	if (call->time.last)
		call->time.last += calls_window_slack(session);
	return error;
}

static struct hwt_error *check_session(const struct session *session)
{
	if (session->selection.work.shard.count)
		return error_new(HWT_ERROR_USAGE,
				 "a shard cannot tell a call's number: leave out --shard");
	if (session->idle)
		return error_new(HWT_ERROR_USAGE, "a call can be found only by decoding a trace");
	if (session->inputs.options.quick)
		return error_new(HWT_ERROR_USAGE,
				 "quick decoding follows no calls: leave q out of --itrace");
	return NULL;
}

static struct hwt_error *find_call(struct session *session, const struct call_choice *choice)
{
	struct call_survey survey = {.named.name = choice->name, .number = choice->number};
	struct named_call chosen;
	struct hwt_error *error = session_rewind(session);

	if (!error)
		error = call_survey_run(&survey, session);
	if (!error)
		error = call_survey_choose(&survey, choice, &chosen);
	if (!error)
		error = find_pieces(session, &survey, &chosen);
	call_survey_free(&survey);
	return error ? error : session_rewind(session);
}

struct hwt_error *call_select(struct session *session, const char *text)
{
	struct call_choice choice;
	struct hwt_error *error = call_choice_parse(text, &choice);

	selected_call_free(&session->call);
	if (!error)
		error = check_session(session);
	if (!error)
		error = find_call(session, &choice);
	if (error)
		selected_call_free(&session->call);
	free(choice.name);
	return error;
}
