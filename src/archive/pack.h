/* Writes an archive: a recording, and the files that the search for its code comes up with. */
#pragma once

#include "process/history.h"

struct pack_request {
	const struct recording *recording;
	/* The file or folder that it was read from. */
	const char *source;
	const struct history *history;
	const char *output;
	/* Hears of each image whose code is left out. */
	void (*report_lack)(struct image *image);
};

MUST_CHECK struct hwt_error *archive_pack(const struct pack_request *request);
