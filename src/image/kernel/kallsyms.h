/*
 * Reads /proc/kallsyms or a copy of it. The first two functions give the kernel's image its symbols
 * and those of its modules, and need its lock. The others look into any such file.
 */
#pragma once

#include "base/line_reader.h"
#include "image/image_data.h"
#include "image/symbols/symbol_elf.h"

#define RUNNING_DIRECTORY "/proc"
#define RUNNING_KALLSYMS RUNNING_DIRECTORY "/kallsyms"
#define RUNNING_KCORE RUNNING_DIRECTORY "/kcore"
#define RUNNING_MODULES RUNNING_DIRECTORY "/modules"

/* From the list that the user gave, or the one beside the recording. False if there is none. */
bool kallsyms_load_given(struct image *kernel);

/* Finds the list that fits the recorded kernel. Without one, the image has no symbols. */
void kallsyms_load(struct image *kernel);

/* The address of a function in the list at `path`. False if it is not there. */
bool kallsyms_address(const char *path, const char *name, uint64_t *address);

/* The same for the kernel's anchor. What is wrong with the list is noted in the image. */
bool kallsyms_anchor(struct image *kernel, const char *path, uint64_t *anchor);

/* Every symbol of the list at `path`, in its order and without sizes. */
MUST_CHECK struct hwt_error *kallsyms_list(const char *path, struct symbol_list *symbols);

/* Reads lines of the form "ffffffffc0a01000 t name\t[module]". Open `lines` first. */
struct kallsyms {
	struct line_reader lines;
	uint64_t address;
	char type;
	const char *name;
	/* NULL for the kernel itself. */
	const char *module;
};

/* False at the end. The strings last until the next call. */
bool kallsyms_next(struct kallsyms *list);

/* A reader without the right to see addresses finds none. */
bool kallsyms_is_function(const struct kallsyms *list);
