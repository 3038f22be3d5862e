/*
 * Finds the files of a program or library, in perf's order of preference. locate_bytes() finds its
 * code, and locate_symbol_files() then its symbols and debug information. Both check build ids, and
 * note in the image what they tried, for the warnings about missing files.
 */
#pragma once

#include <limits.h>

#include "base/error.h"
#include "base/text.h"
#include "image/elf_file.h"
#include "image/image_data.h"

/* The paths to try, best first. One that cannot be stored is one less place to look. */
struct candidates {
	VECTOR(const char *) paths;
	struct arena arena;
};

void candidates_free(struct candidates *list);

/* Writes ~/.debug to `path`, and returns that. NULL if there is no home. */
const char *locate_default_cache(char path[PATH_MAX]);

/* Settles the image's state, and its bytes if they are found. The caller holds its lock. */
void locate_bytes(struct image *image);

/* Whether a search for a program or library would fail. It asks no server, and leaves no mark. */
bool locate_is_hopeless(const struct image *image);

/* Adds a message and a final zero, with paths in an archive's folder written as ARCHIVE:MEMBER. */
void locate_describe(const struct image_search *search, const char *message, struct text *text);

/* Where the image was found. NULL without --symfs, as the recorded path is then the one to keep. */
const char *locate_file_under_symfs(struct image *image);

/* The id by which an image's debug file is sought. */
struct build_id locate_identity(const struct image *image);

/* The one or two files that an image's symbols come from. */
struct symbol_files {
	/* The file with the fullest table. NULL if no file has any. */
	const struct elf_file *symbols;
	/* The file whose sections and segments are those of the running program. */
	const struct elf_file *loadable;
	/* Where `symbols` was found, or NULL if it is the image's bytes or a vmlinux. */
	const char *symbols_path;

	/* Owned storage. */
	struct elf_file files[2];
	struct bytes mapped[2];
	size_t count;
};

/* The bytes must have been sought, as they name the debug file. It needs the lock. */
void locate_symbol_files(struct image *image, struct symbol_files *files);

void symbol_files_close(struct symbol_files *files);

/* What a .gnu_debugaltlink says of the shared file of dwz. */
struct shared_link {
	const char *path;
	struct build_id build_id;
};

/* Maps the file that the link in `files` means, or says why not. It needs the lock. */
MUST_CHECK struct hwt_error *locate_shared_file(const struct image *image,
						const struct symbol_files *files,
						const struct shared_link *link,
						struct bytes *contents);

/* Adds the places of a .dwo file, by its unit's directory, or NULL. It needs the lock. */
void locate_split_units(struct candidates *list, const struct image *image,
			const struct symbol_files *files, const char *directory, const char *name);
