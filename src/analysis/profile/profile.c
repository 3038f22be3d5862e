#include "analysis/profile/profile.h"

#include <string.h>

#include "image/locate/locate.h"

static bool is_same_build(const struct build_id *a, const struct build_id *b)
{
	return build_id_matches(a, b) || build_id_matches(b, a);
}

static bool is_at(const struct profile *profile, const char *path)
{
	return !strcmp(profile->path, path) || (profile->file && !strcmp(profile->file, path));
}

static struct profile *find_exactly(const struct profiles *profiles, const struct build_id *id,
				    const char *path)
{
	vector_for_each(entry, &profiles->all) {
		struct profile *profile = *entry;
		bool has_id = profile->build_id.size;
		if (id->size ? is_same_build(&profile->build_id, id)
			     : !has_id && !strcmp(profile->path, path))
			return profile;
	}
	return NULL;
}

struct profile *profiles_find(const struct profiles *profiles, const struct build_id *id,
			      const char *path)
{
	struct profile *exact = find_exactly(profiles, id, path);
	if (exact)
		return exact;

	for (size_t i = 0; i < profiles->all.count; i++) {
		struct profile *profile = profiles->all.items[i];
		if ((!id->size || !profile->build_id.size) && is_at(profile, path))
			return profile;
	}
	return NULL;
}

static bool keep_first_name(char **kept, const char *name)
{
	if (!name || (*kept && strcmp(*kept, name) <= 0))
		return true;

	char *copy = strdup(name);
	if (!copy)
		return false;
	free(*kept);
	*kept = copy;
	return true;
}

static struct profile *add_profile(struct profiles *profiles, const struct build_id *id,
				   const char *path)
{
	struct profile *profile = calloc(1, sizeof(*profile));
	char *copy = strdup(path);

	if (!profile || !copy || !vector_push(&profiles->all, profile)) {
		free(profile);
		free(copy);
		return NULL;
	}
	*profile = (struct profile){.build_id = *id, .path = copy};
	return profile;
}

struct profile *profiles_get(struct profiles *profiles, const struct build_id *id, const char *path,
			     const char *file)
{
	struct profile *profile = find_exactly(profiles, id, path);

	if (!profile && !(profile = add_profile(profiles, id, path)))
		return NULL;
	/* The longer is only padded. */
	profile->build_id.size = MIN(profile->build_id.size, id->size);
	return keep_first_name(&profile->path, path) && keep_first_name(&profile->file, file)
		       ? profile
		       : NULL;
}

static int compare_counts(const void *left, const void *right)
{
	const struct profile_count *a = left, *b = right;
	return a->from != b->from ? COMPARE(a->from, b->from) : COMPARE(a->to, b->to);
}

void profile_counts_settle(profile_counts_t *counts)
{
	size_t kept = 0;

	vector_sort(counts, compare_counts);
	vector_for_each(count, counts) {
		if (kept && !compare_counts(&counts->items[kept - 1], count))
			counts->items[kept - 1].count =
				add_saturating(counts->items[kept - 1].count, count->count);
		else
			counts->items[kept++] = *count;
	}
	counts->count = kept;
}

bool profile_counts_add(profile_counts_t *sum, const profile_counts_t *more)
{
	profile_counts_t both = {0};
	size_t i = 0, j = 0;

	if (!more->count)
		return true;
	if (!vector_reserve(&both, sum->count + more->count) || !both.items)
		return false;
	while (i < sum->count || j < more->count) {
		int order = i == sum->count    ? 1
			    : j == more->count ? -1
					       : compare_counts(&sum->items[i], &more->items[j]);
		struct profile_count next = order > 0 ? more->items[j++] : sum->items[i++];
		if (!order)
			next.count = add_saturating(next.count, more->items[j++].count);
		both.items[both.count++] = next;
	}
	vector_free(sum);
	*sum = both;
	return true;
}

bool profiles_add(struct profiles *sum, const struct profiles *more)
{
	loss_counts_add(&sum->losses, &more->losses);
	vector_for_each(entry, &more->all) {
		const struct profile *part = *entry;
		struct profile *whole = profiles_get(sum, &part->build_id, part->path, part->file);
		if (!whole)
			return false;
		whole->instructions = add_saturating(whole->instructions, part->instructions);
		for (size_t list = 0; list < PROFILE_LISTS; list++)
			if (!profile_counts_add(&whole->lists[list], &part->lists[list]))
				return false;
	}
	return true;
}

static int compare_profiles(const void *left, const void *right)
{
	const struct profile *a = *(struct profile *const *)left;
	const struct profile *b = *(struct profile *const *)right;
	int order = COMPARE(b->instructions, a->instructions);

	if (!order)
		order = strcmp(a->path, b->path);
	return order ? order
		     : strcmp(build_id_text(&a->build_id).digits,
			      build_id_text(&b->build_id).digits);
}

void profiles_settle(struct profiles *profiles)
{
	vector_for_each(profile, &profiles->all)
		for (size_t list = 0; list < PROFILE_LISTS; list++)
			profile_counts_settle(&(*profile)->lists[list]);
	vector_sort(&profiles->all, compare_profiles);
}

void profiles_free(struct profiles *profiles)
{
	vector_for_each(profile, &profiles->all) {
		for (size_t list = 0; list < PROFILE_LISTS; list++)
			vector_free(&(*profile)->lists[list]);
		free((*profile)->path);
		free((*profile)->file);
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
