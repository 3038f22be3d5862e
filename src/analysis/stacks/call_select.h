/*
 * Narrows a session's selection to one call. Every reader then gets that call's flow and no other:
 * cursors by its pieces (decode/selected_call.h), and calls_follow() by a gate (call_gate.h).
 */
#pragma once

#include "decode/session.h"

/*
 * Takes NAME#N, NAME#slowest or NAME#median, among the calls in what session_select() has chosen.
 * It replaces any call that was selected before, and goes back to the start.
 */
MUST_CHECK struct hwt_error *call_select(struct session *session, const char *text);
