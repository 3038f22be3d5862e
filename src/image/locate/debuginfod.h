/*
 * Fetches files by build id from the servers in DEBUGINFOD_URLS. The searches call
 * debuginfod_fetch() when all local places have failed. Without that variable it does nothing.
 */
#pragma once

#include "image/image.h"

enum debuginfod_file {
	DEBUGINFOD_EXECUTABLE,
	DEBUGINFOD_DEBUG_FILE,
};

struct debuginfod_answer {
	/* Of the copy in the client's cache, for the caller to free. NULL if there is none. */
	char *path;
	/* If it was sought in vain: where, and what went wrong, for people. Else empty. */
	char failure[96];
};

/* Servers are never asked for an archive's files, so that it decodes alike on any machine. */
bool debuginfod_would_ask(const struct image_search *search, const struct build_id *id);

/* A server can send anything, so the caller checks the file's build id. */
struct debuginfod_answer debuginfod_fetch(const struct image_search *search,
					  const struct build_id *id, enum debuginfod_file file);
