#include "flow/session.h"

#include "flow/idle.h"
#include "flow/protocol.h"
#include "flow/synthesized.h"

struct hwt_error *session_open(struct session *session, const struct recording *recording,
			       const struct image_search *search,
			       const struct decode_options *options)
{
	*session = (struct session){.recording = recording};

	session->idle = options->need == TRACE_UNWANTED ||
			(options->need == TRACE_OR_ITS_SAMPLES && recording_is_injected(recording));
	struct hwt_error *error = session->idle ? NULL : recording_require_trace(recording);
	if (!error && options->log.wanted)
		error = debug_log_open(&session->log, recording->kind, &options->log);
	if (!error)
		error = history_build(recording, search, &session->history);
	if (error)
		return error;

	session->missing =
		(struct missing_files){.recording = recording, .history = session->history};
	session->graph = graph_new(session->history);
	if (!session->graph)
		return error_no_memory();

	if (session->idle)
		return idle_decoder_open(&session->decoder);

	struct decoder_inputs inputs = {recording, session->history, session->graph, *options,
					session->log.lines};
	return decoder_open(&inputs, &session->decoder);
}

void session_close(struct session *session)
{
	if (session->decoder)
		session->decoder->ops->close(session->decoder);
	debug_log_close(&session->log);
	graph_free(session->graph);
	if (session->history)
		history_free(session->history);
	missing_files_free(&session->missing);
}
