#include "analysis/profile.h"

#include <string.h>

#include "code/locate.h"

static bool is_of(const struct profile *profile, const struct build_id *id, const char *path)
{
	if (profile->build_id.size && id->size)
		return build_id_matches(&profile->build_id, id);
	return !strcmp(profile->path, path);
}

struct profile *profiles_find(const struct profiles *profiles, const struct build_id *id,
			      const char *path)
{
	vector_for_each(profile, &profiles->all)
		if (is_of(*profile, id, path))
			return *profile;
	return NULL;
}

struct profile *profiles_get(struct profiles *profiles, const struct build_id *id, const char *path)
{
	struct profile *profile = profiles_find(profiles, id, path);
	if (profile)
		return profile;

	profile = calloc(1, sizeof(*profile));
	char *copy = strdup(path);
	if (!profile || !copy || !vector_push(&profiles->all, profile)) {
		free(profile);
		free(copy);
		return NULL;
	}
	*profile = (struct profile){.build_id = *id, .path = copy};
	return profile;
}

static int compare_counts(const void *left, const void *right)
{
	const struct profile_count *a = left, *b = right;
	return a->from != b->from ? COMPARE(a->from, b->from) : COMPARE(a->to, b->to);
}

static void settle_counts(profile_counts_t *counts)
{
	size_t kept = 0;

	vector_sort(counts, compare_counts);
	vector_for_each(count, counts) {
		if (kept && !compare_counts(&counts->items[kept - 1], count))
			counts->items[kept - 1].count += count->count;
		else
			counts->items[kept++] = *count;
	}
	counts->count = kept;
}

static int compare_profiles(const void *left, const void *right)
{
	const struct profile *a = *(struct profile *const *)left;
	const struct profile *b = *(struct profile *const *)right;
	int order = COMPARE(b->instructions, a->instructions);
	return order ? order : strcmp(a->path, b->path);
}

void profiles_settle(struct profiles *profiles)
{
	vector_for_each(profile, &profiles->all)
		for (size_t list = 0; list < PROFILE_LISTS; list++)
			settle_counts(&(*profile)->lists[list]);
	vector_sort(&profiles->all, compare_profiles);
}

void profiles_free(struct profiles *profiles)
{
	vector_for_each(profile, &profiles->all) {
		for (size_t list = 0; list < PROFILE_LISTS; list++)
			vector_free(&(*profile)->lists[list]);
		free((*profile)->path);
		free(*profile);
	}
	vector_free(&profiles->all);
}

size_t profile_counts_seek(const profile_counts_t *counts, uint64_t from)
{
	size_t low = 0;

	for (size_t high = counts->count; low < high;) {
		size_t middle = low + (high - low) / 2;
		if (counts->items[middle].from < from)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

uint64_t profile_count_from(const struct profile *profile, enum profile_list list, uint64_t from)
{
	const profile_counts_t *counts = &profile->lists[list];
	uint64_t sum = 0;

	for (size_t i = profile_counts_seek(counts, from);
	     i < counts->count && counts->items[i].from == from; i++)
		sum += counts->items[i].count;
	return sum;
}
