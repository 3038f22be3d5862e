/*
 * A GNU build id, which tells one build of a binary from another. Compare a recorded id with a
 * file's through build_id_matches(), as the two need not have the same length.
 */
#pragma once

#include <stdio.h>
#include <string.h>

#include "base/compiler.h"

enum {
	BUILD_ID_MAX_SIZE = 20
};

struct build_id {
	/* 0 if unknown. */
	uint8_t size;
	uint8_t bytes[BUILD_ID_MAX_SIZE];
};

/* Old recordings pad a short id with zeros. */
static inline bool build_id_matches(const struct build_id *recorded, const struct build_id *actual)
{
	static const uint8_t zeros[BUILD_ID_MAX_SIZE];
	if (!actual->size || (recorded->size != actual->size && recorded->size != sizeof(zeros)))
		return false;
	return memcmp(recorded->bytes, actual->bytes, actual->size) == 0 &&
	       memcmp(recorded->bytes + actual->size, zeros, recorded->size - actual->size) == 0;
}

/* The id as the linker wrote it. */
static inline struct build_id build_id_unpadded(const struct build_id *id)
{
	/* Those of lld's default, and of MD5 and UUIDs. */
	static const uint8_t sizes[] = {8, 16};
	struct build_id shorter = *id;

	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		shorter.size = sizes[i];
		if (build_id_matches(id, &shorter))
			return shorter;
	}
	return *id;
}

struct build_id_text {
	char digits[2 * BUILD_ID_MAX_SIZE + 1];
};

static inline struct build_id_text build_id_text(const struct build_id *id)
{
	struct build_id_text text = {0};
	for (size_t i = 0; i < id->size; i++)
		snprintf(&text.digits[2 * i], 3, "%02x", id->bytes[i]);
	return text;
}
