#include "base/nearest.h"

#include <ctype.h>
#include <strings.h>

enum {
	LONGEST_NAME = 40,
	SHORTEST_PREFIX = 3,
};

static bool is_alike(uint8_t a, uint8_t b)
{
	return tolower(a) == tolower(b);
}

/* How many letters must be added, dropped, changed or swapped with the next. */
static size_t count_edits(struct bytes a, struct bytes b)
{
	uint8_t edits[LONGEST_NAME + 1][LONGEST_NAME + 1] = {0};

	for (size_t i = 0; i <= a.size; i++) {
		for (size_t j = 0; j <= b.size; j++) {
			if (!i || !j) {
				edits[i][j] = i + j;
				continue;
			}
			int least = MIN(edits[i - 1][j], edits[i][j - 1]) + 1;
			int changed = edits[i - 1][j - 1] + !is_alike(a.data[i - 1], b.data[j - 1]);
			if (i > 1 && j > 1 && is_alike(a.data[i - 1], b.data[j - 2]) &&
			    is_alike(a.data[i - 2], b.data[j - 1]))
				least = MIN(least, edits[i - 2][j - 2] + 1);
			edits[i][j] = MIN(least, changed);
		}
	}
	return edits[a.size][b.size];
}

static bool begins_alike(struct bytes a, struct bytes b)
{
	size_t size = MIN(a.size, b.size);
	return size >= SHORTEST_PREFIX &&
	       !strncasecmp((const char *)a.data, (const char *)b.data, size);
}

void nearest_consider_one(struct nearest *nearest, struct bytes name)
{
	struct bytes word = nearest->word;
	if (!word.size || word.size > LONGEST_NAME || name.size > LONGEST_NAME)
		return;

	size_t edits = count_edits(word, name);
	bool is_close = edits <= MAX(word.size, name.size) / 3 || begins_alike(word, name);
	if (is_close && edits < nearest->distance) {
		nearest->name = name;
		nearest->distance = edits;
	}
}

struct nearest nearest_to(const char *word, size_t length)
{
	return (struct nearest){
		.word = {(const uint8_t *)word, length}, .distance = SIZE_MAX, .prefix = ""};
}

void nearest_consider(struct nearest *nearest, const char *names)
{
	while (*(names += strspn(names, ", "))) {
		size_t length = strcspn(names, ", ");
		nearest_consider_one(nearest, (struct bytes){(const uint8_t *)names, length});
		names += length;
	}
}

struct hwt_error *nearest_suggest(const struct nearest *nearest, struct hwt_error *error)
{
	if (!nearest->name.size)
		return error;

	struct hwt_error *longer =
		error_new(error->code, "%s; did you mean '%s%.*s'?", error->message,
			  nearest->prefix, (int)nearest->name.size, nearest->name.data);
	error_free(error);
	return longer;
}

struct hwt_error *suggest_among(const char *names, const char *word, struct hwt_error *error)
{
	struct nearest nearest = nearest_to(word, strlen(word));

	nearest_consider(&nearest, names);
	return nearest_suggest(&nearest, error);
}
