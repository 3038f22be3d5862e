/* The bytes and symbols of one binary, found and loaded when they are first needed. */
#pragma once

#include "base/error.h"
#include "base/reader.h"

struct image;

/* Where binaries are looked for. Either can be NULL. */
struct image_search {
	const char *symfs;
	const char *build_id_directory;
};

/* A stretch of an image at an address. It never changes, and lives as long as its history. */
struct mapping {
	uint64_t start, end;
	/* Where in the image `start` lies. */
	uint64_t offset;
	struct image *image;
};

struct symbol {
	/* Demangled. NULL if there is no symbol. */
	const char *name;
	/* How far into the symbol the address lies. */
	uint64_t offset;
};

/* As `perf script` prints it in the dso field. */
const char *image_name(const struct image *image);

/* Whether the image stands for a file that was looked for and not found. */
bool image_is_missing(struct image *image);

/* The code from `address` on, as far as both the mapping and the image reach. Can be empty. */
struct bytes mapping_code(const struct mapping *mapping, uint64_t address);

/* The symbol that perf would name. An image whose symbols cannot be read has none. */
struct symbol mapping_symbol(const struct mapping *mapping, uint64_t address);
