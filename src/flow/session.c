#include "flow/session.h"

#include "flow/protocol.h"

enum {
	REPORTS_A_MISSING_FILE = 2
};

struct hwt_error *session_open(struct session *session, const struct recording *recording,
			       const struct image_search *search,
			       const struct decode_options *options)
{
	*session = (struct session){.recording = recording};

	struct hwt_error *error = recording_require_trace(recording);
	if (!error)
		error = history_build(recording, search, &session->history);
	if (error)
		return error;

	session->graph = graph_new(session->history);
	if (!session->graph)
		return error_no_memory();

	struct decoder_inputs inputs = {recording, session->history, session->graph, *options};
	return decoder_open(&inputs, &session->decoder);
}

void session_close(struct session *session)
{
	if (session->decoder)
		session->decoder->ops->close(session->decoder);
	graph_free(session->graph);
	if (session->history)
		history_free(session->history);
	table_free(&session->visits_to_missing);
	arena_free(&session->arena);
}

bool session_reports_fault(struct session *session, const struct mark *fault)
{
	struct image *image = fault->fault.image;
	if (!image || !image_is_missing(image))
		return true;

	uint64_t *visits = table_get(&session->visits_to_missing, (uintptr_t)image, 0);
	if (!visits) {
		visits = arena_alloc(&session->arena, sizeof(*visits));
		/* Without memory to count in, err on the side of reporting. */
		if (!visits || !table_put(&session->visits_to_missing, (uintptr_t)image, 0, visits))
			return true;
	}
	return ++*visits <= REPORTS_A_MISSING_FILE;
}
