/* The inside of an image, for the files that make, find and load one. */
#pragma once

#include <pthread.h>

#include "base/vector.h"
#include "image/fetched.h"
#include "image/image.h"
#include "image/kernel/kernel_image.h"
#include "image/symbols/symbol_table.h"

enum image_kind {
	IMAGE_FILE,
	IMAGE_VDSO,
	IMAGE_ANONYMOUS,
	IMAGE_JITDUMP,
	/* A stretch of a file that the user placed. */
	IMAGE_PLACED,
	/* All memory, as a callback gives it. */
	IMAGE_FETCHED,
	IMAGE_KERNEL,
	IMAGE_MODULE,
	/* A BPF function or a trampoline, which is one symbol. */
	IMAGE_GENERATED,
};

struct image {
	/* Settled while the history is built. */
	enum image_kind kind;
	const char *name;
	struct build_id build_id;
	struct image_search search;
	/* The image that holds the symbols: this one, a module's kernel or a stretch's file. */
	struct image *symbol_owner;
	/* For a placed file that came in an archive: the one place where it is. */
	const char *stored_at;
	/* For a copy that the user named: the recording's image, whose debug files are its too. */
	const struct image *original;
	const struct jitdump *jitdump;
	/* A module's name as kallsyms has it, in brackets. */
	const char *module;
	/* Where the sideband has the kernel or the module. */
	uint64_t address;
	/* A symbol of the kernel and its recorded address, which undo a random load address. */
	const char *anchor_name;
	uint64_t anchor_address;
	/* The folder with the copies of the kernel's kallsyms and kcore, or NULL. */
	const char *kcore_directory;

	/* Guards the rest, which is filled on first use. */
	pthread_mutex_t lock;
	struct arena arena;

	enum image_state state;
	VECTOR(struct image_attempt) attempts;
	struct bytes bytes;
	/* The offset in the image of the first of `bytes`. */
	uint64_t first_offset;
	bool owns_bytes;
	struct fetched_code fetched;

	/* Whether symbols or source lines have been asked of it. */
	bool names_wanted;
	bool symbols_loaded;
	const char *wrong_debug_file;
	/* Why its files were refused, or read only in part. */
	VECTOR(const char *) flaws;
	struct symbol_table symbols;

	/* For the kernel and its modules. */
	struct kernel_image kernel;
	/* The kallsyms file that they came from, or NULL. */
	const char *symbol_list_path;
};

struct image_set;

/* The set's one image of this kind and name, without a build id. NULL when memory runs out. */
MUST_CHECK struct image *image_set_named(struct image_set *set, enum image_kind kind,
					 const char *name);

/* The caller holds the lock. An attempt that cannot be stored goes unreported. */
void image_note_attempt(struct image *image, const char *path, enum image_state outcome);

/* Consumes `flaw`, which can be NULL. Each is kept once for the report. */
void image_note_flaw(struct image *image, struct hwt_error *flaw);

/* The same for a caller that does not hold the lock. */
void image_lock_and_note_flaw(struct image *image, struct hwt_error *flaw);

/* Releases what the image has loaded. */
void image_unload(struct image *image);
