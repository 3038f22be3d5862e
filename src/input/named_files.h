/*
 * The files of a snapshot and its images, by the names that its INI files and the user gave them.
 * Those can lead anywhere, so an archive holds the files by number, beside an index of the names.
 */
#pragma once

#include "input/recording.h"

bool named_file_exists(const struct recording *recording, const char *name);

/*
 * Notes the file as one of the recording's. `*stored_at` is where it was unpacked to, or else NULL.
 * The name lives as long as the recording.
 */
MUST_CHECK struct hwt_error *named_file_find(struct recording *recording, const char *name,
					     const char **stored_at);

/* The same, and then maps it for as long as the recording lives. `stored_at` can be NULL. */
MUST_CHECK struct hwt_error *named_file_map(struct recording *recording, const char *name,
					    const char **stored_at, struct bytes *contents);
