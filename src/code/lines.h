/* Which line of which source file an address came from. Binaries are read on first use. */
#pragma once

#include "base/arena.h"
#include "base/table.h"
#include "code/image.h"

/* A zeroed one is empty. It is for one thread at a time, and must not outlive the images. */
struct lines {
	struct table binaries;
	struct arena arena;
};

struct source_line {
	/* NULL if nothing is known. It lives as long as the `struct lines`. */
	const char *file;
	/* 0 in code without debug information, whose `file` is then the symbol table's, or "??". */
	uint32_t line;
};

struct source_line lines_find(struct lines *lines, const struct mapping *mapping, uint64_t address);

/* The address as the binary's linker saw it, or else the offset in the image. */
uint64_t lines_linked_address(struct lines *lines, const struct mapping *mapping, uint64_t address);

/* A stretch of code from one line. It is empty where a later row has the same start. */
struct line_row {
	/* Offsets in the image. */
	uint64_t start, end;
	struct source_line source;
	bool is_statement;
};

typedef void line_row_visitor(void *context, const struct line_row *row);

/* Visits the whole line table, a unit at a time. False if the image has none. */
bool lines_for_each_row(struct lines *lines, struct image *image, line_row_visitor *visit,
			void *context);

/* What a file's name from libdw lacks: the unit's compilation directory, or nothing, as NULL. */
const char *lines_missing_directory(const char *name, const char *compilation_directory);

/* libdw's handle, for more than lines. NULL if the image has no line table. */
struct Dwarf *lines_dwarf(struct lines *lines, struct image *image);

/* Whether the image has a flaw, such as debug information that is there but was refused. */
bool lines_are_flawed(const struct image *image);

void lines_free(struct lines *lines);
