/*
 * Members of JSON objects. One description of an object serves to write it and to read it, so the
 * two cannot drift apart. A failure is kept, and checked once at the end.
 *
 * JSON holds no number beyond INT64_MAX, and only UTF-8. In an exact document, a member that loses
 * by that has a twin, KEY_hex, with the true value.
 */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "base/arena.h"
#include "base/build_id.h"
#include "base/error.h"

struct json_document {
	bool is_read, is_exact;
	/* The first member that is absent or wrong, or that there was no memory for. */
	const char *bad_key;
	/* For what is read. */
	struct arena arena;
};

struct json_fields {
	struct json_document *document;
	json_t *object;
};

static inline bool fields_are_read(struct json_fields fields)
{
	return fields.document->is_read;
}

void field_check(struct json_fields fields, const char *key, bool is_sound);

/* When writing, `wanted` is the answer. */
bool field_exists(struct json_fields fields, const char *key, bool wanted);

void field_flag(struct json_fields fields, const char *key, bool *flag);
void field_i32(struct json_fields fields, const char *key, int32_t *number);
void field_u32(struct json_fields fields, const char *key, uint32_t *number);
void field_count(struct json_fields fields, const char *key, uint64_t *count);
/* As text, since many readers of JSON would round it. */
void field_hex(struct json_fields fields, const char *key, uint64_t *number);
/* What is read lives as long as the document, and is never NULL. */
void field_name(struct json_fields fields, const char *key, const char **name);
/* One of a list of words. Where a word comes twice, the last is read. */
void field_choice(struct json_fields fields, const char *key, const char *const *words,
		  size_t count, unsigned *choice);

/* In these three, null stands for 0, NULL and no id. */
void field_optional_count(struct json_fields fields, const char *key, uint64_t *count);
void field_optional_name(struct json_fields fields, const char *key, const char **name);
void field_build_id(struct json_fields fields, const char *key, struct build_id *id);

struct json_fields field_object(struct json_fields fields, const char *key);

/* Reads the length of an array of objects into `*count`, or begins an empty one. */
struct json_fields field_array(struct json_fields fields, const char *key, size_t *count);

/* When writing, it adds an object at the end. */
struct json_fields field_item(struct json_fields array, size_t index);
