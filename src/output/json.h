/*
 * The answers of the commands that both the program and the library give are built as one Jansson
 * value. A value of NULL stands for a lack of memory, and json_pack() passes that on.
 */
#pragma once

#include <jansson.h>

#include "base/error.h"
#include "output/plain_text.h"

static inline json_t *json_text_or_null(const char *text)
{
	return text ? plain_text_json(text) : json_null();
}

/* Consumes both, which can be NULL, and returns the array with the item at its end. */
static inline json_t *json_with_item(json_t *array, json_t *item)
{
	if (json_array_append_new(array, item) == 0)
		return array;
	json_decref(array);
	return NULL;
}

/* Consumes the value. The caller frees the text. */
static inline struct hwt_error *json_to_text(json_t *value, char **text)
{
	*text = value ? json_dumps(value,
				   JSON_INDENT(2) | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(12))
		      : NULL;
	json_decref(value);
	return *text ? NULL : error_no_memory();
}

/* Consumes the value, and prints it to standard output. */
static inline struct hwt_error *json_print(json_t *value)
{
	char *text;
	struct hwt_error *error = json_to_text(value, &text);

	if (!error)
		puts(text);
	free(text);
	return error;
}
