/* The decode of an open input: what is selected from it, and the summary of what it lost. */
#include <inttypes.h>
#include <unistd.h>

#include "input.h"
#include "output/gap_summary.h"

static bool knows_cpus(const struct session *session)
{
	vector_for_each(event, &session->recording->events)
		if (event->attr.sample_type & PERF_SAMPLE_CPU)
			return true;
	return session->decoder->per_cpu || session->decoder->names_cpus;
}

static struct hwt_error *choose_times(struct input *input)
{
	const uint64_t second = 1000000000;
	struct session *session = &input->session;
	struct hwt_error *error =
		session_set_windows(session, input->time, input->time_is_relative);
	if (error)
		return error_wrap(error, "--time %s", input->time);

	struct window span = session->span;
	if (!windows_next(&session->windows, span.first) &&
	    vector_last(&session->windows)->first <= span.last)
		return NULL;

	if (input->time_is_relative)
		span = (struct window){0, span.last - span.first};
	fprintf(stderr,
		"hwtrace: warning: --time %s has a range outside the trace, which spans %" PRIu64
		".%09" PRIu64 ",%" PRIu64 ".%09" PRIu64 "%s\n",
		input->time, span.first / second, span.first % second, span.last / second,
		span.last % second, input->time_is_relative ? " with --reltime" : "");
	return NULL;
}

struct hwt_error *input_select(struct input *input)
{
	const struct decoder *decoder = input->session.decoder;
	if (input->selection.cpus.count && !knows_cpus(&input->session))
		return error_new(HWT_ERROR_USAGE,
				 "-C: this recording does not say which CPU ran what");
	for (size_t i = 0; i < decoder->warning_count; i++)
		input_warn(decoder->warnings[i]->message);
	if (!(input->prints_as_it_goes || input->session.inputs.options.log.to_stdout) ||
	    !isatty(STDOUT_FILENO))
		progress_start(&input->bar, &input->session);
	input->session.selection = input->selection;
	struct hwt_error *error = input->time ? choose_times(input) : NULL;
	return error ? error : session_share_work(&input->session, &input->work);
}

static struct hwt_error *print_gaps(const struct gaps *gaps)
{
	struct text text = {0};

	gap_summary_text(gaps, &text);
	struct hwt_error *error = text.failed ? error_no_memory() : NULL;
	if (!error)
		fprintf(stderr, "hwtrace: warning: the trace has gaps\n%.*s", (int)text.size,
			text.data);
	text_free(&text);
	return error;
}

static void name_wrong_files(const struct input *input, const struct gaps *gaps)
{
	struct text text = {0};

	if (input->session.history)
		gap_summary_wrong_files(gaps, input->session.history, &text);
	if (text.size)
		fwrite(text.data, 1, text.size, stderr);
	text_free(&text);
}

static struct hwt_error *sum_up_gaps(const struct input *input)
{
	/* The summary comes last, and status 3 must not hide an output that is cut short. */
	if (fflush(stdout) || ferror(stdout))
		return error_os("cannot write the output");

	struct gaps gaps = {0};
	struct hwt_error *error = session_gaps(&input->session, &gaps);
	name_wrong_files(input, &gaps);
	if (!error && gaps_exist(&gaps) && !input->has_shown_gaps)
		error = print_gaps(&gaps);
	if (!error && gaps_exist(&gaps) && input->strict)
		error = error_new(ERROR_GAPS, "--strict: the trace has gaps");
	if (!error && input->strict && input->recording && input->recording->is_partial)
		error = error_new(ERROR_GAPS, "--strict: the recording is not whole");
	gaps_free(&gaps);
	return error;
}

/* Any bytes pass for a raw trace, so only their decode can show that they are none. */
static bool is_no_trace(const struct input *input)
{
	vector_for_each(watch, &input->session.watches)
		if (watch->has_flow)
			return false;
	return input->raw.kind != TRACE_NONE && input->session.watches.count && !input->time &&
	       input->work.shard.count <= 1;
}

struct hwt_error *input_finish(struct input *input, struct hwt_error *error)
{
	progress_clear(&input->bar);
	if (is_no_trace(input) && (!error || error->code != HWT_ERROR_OS)) {
		error_free(error);
		error = error_new(
			HWT_ERROR_FORMAT,
			"%s: holds no trace of the kind that --raw names, or none after a sync point",
			input->path);
		input->has_shown_gaps = true;
	}
	/* Missing code can be why a decode gave nothing to work with. */
	if (!error)
		error = sum_up_gaps(input);
	else if (input->session.watches.count && error->code != HWT_ERROR_OS)
		error_free(sum_up_gaps(input));
	input_close(input);
	return error;
}
