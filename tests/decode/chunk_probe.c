/*
 * Tells how a recording's decode was shared out, which by design no output of the program shows.
 *
 *	chunk-probe FILE [symfs=DIR] [time=RANGES] [cycles] [jobs=N] [chunk=BYTES]
 *
 * It prints JSON with the bytes of trace in all, those that workers decoded for the reader, and the
 * steps that the reader was given.
 */
#include <inttypes.h>

#include "decode/open.h"
#include "decode/session.h"

static const char *setting(char **words, const char *name)
{
	for (; *words; words++)
		if (strncmp(*words, name, strlen(name)) == 0)
			return *words + strlen(name);
	return NULL;
}

static uint64_t number(char **words, const char *name)
{
	const char *text = setting(words, name);
	return text ? strtoull(text, NULL, 0) : 0;
}

static struct hwt_error *probe(struct session *session)
{
	const struct decoder *decoder = session->decoder;
	struct hwt_error *error = NULL;
	struct batch batch = {0};
	uint64_t bytes = 0, steps = 0;

	for (size_t stream = 0; !error && stream < decoder->stream_count; stream++) {
		bytes += decoder->chunk_ops->stream_size(decoder, stream);
		while (!(error = session_next_batch(session, stream, &batch)) &&
		       !batch_is_empty(&batch))
			steps += batch.steps.count;
	}
	batch_free(&batch);
	printf("{\"bytes\": %" PRIu64 ", \"joined\": %" PRIu64 ", \"steps\": %" PRIu64 "}\n", bytes,
	       session->workers ? workers_joined_bytes(session->workers) : 0, steps);
	return error;
}

int main(int count, char **words)
{
	if (count < 2)
		return 2;

	struct raw_trace raw = {0};
	struct input_request request = {
		.path = words[1], .raw = &raw, .search.symfs = setting(words + 2, "symfs=")};
	struct decode_options options = {.cycle_marks = setting(words + 2, "cycles")};
	struct selection selection = {
		.times = setting(words + 2, "time="),
		.work = {.jobs = number(words + 2, "jobs="),
			 .chunk_size = number(words + 2, "chunk=")},
	};
	struct opened_input input = {0};
	struct session session = {0};

	struct hwt_error *error = open_input(&input, &request);
	if (!error)
		error = session_open(&session, input.recording, &input.search, &options);
	if (!error)
		error = session_select(&session, &selection);
	if (!error)
		error = probe(&session);
	if (error)
		fprintf(stderr, "%s\n", error->message);

	int status = error != NULL;
	error_free(error);
	session_close(&session);
	close_input(&input);
	return status;
}
