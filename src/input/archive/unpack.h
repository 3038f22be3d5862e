/*
 * Takes an input out of whatever it is packed in: compression, a tar or zip file, or an archive of
 * hwtrace, whose private folder then stands for the recording machine.
 */
#pragma once

#include <limits.h>

#include "base/scratch.h"
#include "image/image.h"
#include "input/recording.h"

/* A zeroed one is closed. */
struct unpacked {
	/* Of the input, for messages. */
	char name[PATH_MAX];
	/* What to open. It is the input's own path, unless that is a tar or zip file. */
	char path[PATH_MAX];
	/* Its bytes, if they are mapped already. Whoever opens it takes them over. */
	struct bytes contents;
	struct scratch folder;
	/* It is an archive of hwtrace, with these parts. */
	bool has_code;
	char root[PATH_MAX], cache[PATH_MAX], kallsyms[PATH_MAX], vmlinux[PATH_MAX];
};

/* Takes any input. It outlives the recording, and needs closing even if this fails. */
MUST_CHECK struct hwt_error *unpack_input(struct unpacked *unpacked, const char *path);

/*
 * Takes the outcome of opening it, and has messages name the input rather than the folder. Points
 * `search` into an archive of hwtrace. What it named before serves for files that the archive
 * lacks.
 */
MUST_CHECK struct hwt_error *unpack_finish(struct unpacked *unpacked, struct hwt_error *error,
					   struct recording *recording,
					   struct image_search *search);

void unpack_close(struct unpacked *unpacked);
