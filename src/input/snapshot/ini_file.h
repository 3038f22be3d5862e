/*
 * The INI files of an Arm snapshot. Common INI libraries cannot read them: keys hold colons, as in
 * "ETMCR(id:0x0)", and sections of one name, such as [dump], must be kept apart.
 *
 * Names match in any case. Of a key that is repeated, the last counts unless the caller walks all.
 */
#pragma once

#include "input/recording.h"

struct ini_entry {
	const char *key, *value;
	unsigned line;
	struct ini_entry *next;
};

struct ini_section {
	const char *path, *name;
	unsigned line;
	struct ini_entry *entries;
	struct ini_section *next;
};

struct ini_file {
	const char *path;
	struct ini_section *sections;
};

#define ini_for_each(item, first)                                                                  \
	for (__typeof__(*(first)) *item = (first); item; (item) = (item)->next)

/* What it reads lives as long as the recording, and so must `path`. */
MUST_CHECK struct hwt_error *ini_read(struct recording *recording, const char *path,
				      struct ini_file *file);

/* The first of that name, or NULL. */
const struct ini_section *ini_section(const struct ini_file *file, const char *name);

/* NULL if the key is missing or has no value. `section` can be NULL. */
const struct ini_entry *ini_find(const struct ini_section *section, const char *key);

/* The same two, with an error in place of NULL. */
MUST_CHECK struct hwt_error *ini_require_section(const struct ini_file *file, const char *name,
						 const struct ini_section **section);
MUST_CHECK struct hwt_error *ini_require(const struct ini_section *section, const char *key,
					 const struct ini_entry **entry);

/* Decimal, or hexadecimal after 0x. If `entry` is NULL, `value` stays as it is. */
MUST_CHECK struct hwt_error *ini_number(const struct ini_section *section,
					const struct ini_entry *entry, uint64_t most,
					uint64_t *value);

/* Takes the next item that is not empty off a list with commas. False at its end. */
bool ini_next_item(const char **list, struct bytes *item);

/* Whether `text` is `name`, in any case. */
bool ini_is(struct bytes text, const char *name);

/* A key without the note in brackets that can follow it. */
struct bytes ini_bare_key(const struct ini_entry *entry);

static inline struct bytes ini_text(const char *text)
{
	return (struct bytes){(const uint8_t *)text, strlen(text)};
}

/* The path of a file that this section names. NULL when memory runs out. */
const char *ini_path(struct recording *recording, const struct ini_section *section,
		     struct bytes name);

/* Puts the file and the line before the message. NULL stays NULL. */
static inline struct hwt_error *ini_locate(struct hwt_error *cause,
					   const struct ini_section *section, unsigned line)
{
	return error_wrap(cause, "%s:%u", section->path, line);
}

#define ini_error(section, line, ...)                                                              \
	ini_locate(error_new(HWT_ERROR_FORMAT, __VA_ARGS__), section, line)
