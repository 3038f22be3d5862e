/*
 * Finds the name that a mistyped word was most likely meant to be. Begin with nearest_to(), offer
 * the valid names to nearest_consider(), and let nearest_suggest() add the best to an error.
 */
#pragma once

#include "base/error.h"
#include "base/reader.h"

struct nearest {
	struct bytes word;
	/* Empty until a name comes close enough. */
	struct bytes name;
	size_t distance;
	/* What the user writes before a name. */
	const char *prefix;
};

struct nearest nearest_to(const char *word, size_t length);

/* One name, or several with commas or spaces between. They must outlive the search. */
void nearest_consider(struct nearest *nearest, const char *names);
void nearest_consider_one(struct nearest *nearest, struct bytes name);

/* Consumes `error`, and ends its message with a question if a name came close. */
MUST_CHECK struct hwt_error *nearest_suggest(const struct nearest *nearest,
					     struct hwt_error *error);

/* All three steps, for a word that is none of `names`. */
MUST_CHECK struct hwt_error *suggest_among(const char *names, const char *word,
					   struct hwt_error *error);
