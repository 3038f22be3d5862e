/*
 * Helpers for the loaders. A loader fills in the recording that opening_begin() makes, and gets its
 * strings, warnings and mapped files from here, so that they live as long as the recording.
 */
#pragma once

#include "input/recording.h"

/*
 * A snapshot's files and images go by the names that its INI files and the user gave them. Those
 * can lead anywhere, so an archive holds the files by number, beside an index of the names.
 */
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

/* An empty recording, or NULL when memory runs out. */
struct recording *opening_begin(const char *path);

/* A string that lives as long as the recording. NULL when memory runs out. */
PRINTF_LIKE(2) const char *opening_format(struct recording *recording, const char *format, ...);

/* Adds a warning, with the recording's name before it. Fails only when memory runs out. */
MUST_CHECK
PRINTF_LIKE(2) struct hwt_error *opening_warn(struct recording *recording, const char *format, ...);

/* Maps a regular file for as long as the recording lives. */
MUST_CHECK struct hwt_error *opening_map(struct recording *recording, const char *path,
					 struct bytes *contents);

/* The same for an open file. `name` is for messages. */
MUST_CHECK struct hwt_error *opening_map_fd(struct recording *recording, int fd, const char *name,
					    struct bytes *contents);

/*
 * The same for the input that the user named, which can also be compressed, a FIFO or "-". Never
 * empty. If `mapped` has its bytes already, they are taken from there.
 */
MUST_CHECK struct hwt_error *opening_map_input(struct recording *recording, const char *path,
					       struct bytes *mapped, struct bytes *contents);
