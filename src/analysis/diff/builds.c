#include "analysis/diff/builds.h"

#include "base/digest.h"
#include "base/path.h"
#include "image/image_data.h"
#include "image/locate/identity.h"

const char *binary_short_name(const struct image *image)
{
	return image ? path_last_part_anywhere(image_name(image)) : "[unknown]";
}

static bool is_file(const struct image *image)
{
	return (image->kind == IMAGE_FILE || image->kind == IMAGE_PLACED) &&
	       !image_is_scratch(image) && *image_name(image) != '[';
}

static bool is_named_as_library(const char *name)
{
	for (const char *at = name; (at = strstr(at, ".so")); at++)
		if (!at[3] || at[3] == '.' || at[3] == ' ')
			return true;
	return false;
}

bool binary_is_program(const struct image *image)
{
	return image && (image->kind == IMAGE_FETCHED ||
			 (is_file(image) && !is_named_as_library(binary_short_name(image))));
}

uint64_t binary_build_key(struct image *image)
{
	struct build_id id = *image_build_id(image);

	if (!id.size && is_file(image) && !image_is_missing(image)) {
		id = elf_build_id(image->bytes);
		if (!id.size)
			id = stand_in_id_of(image->bytes);
	}
	id = build_id_unpadded(&id);
	return id.size ? digest_bytes(DIGEST_START, id.bytes, id.size)
		       : digest_string(DIGEST_START, binary_short_name(image));
}

static bool has_name(const struct image *image, const char *name)
{
	return !strcmp(name, image_name(image)) || !strcmp(name, binary_short_name(image));
}

static bool is_namesake(const struct image *image, const struct image *other)
{
	return other && has_name(image, binary_short_name(other));
}

static bool has_names(const struct code_choice *choice)
{
	return choice->names && choice->names->count;
}

bool code_choice_takes(const struct code_choice *choice, const struct image *image)
{
	if (!image)
		return false;
	if (!has_names(choice))
		return binary_is_program(image) || is_namesake(image, choice->also[0]) ||
		       is_namesake(image, choice->also[1]);
	vector_for_each(name, choice->names)
		if (has_name(image, *name))
			return true;
	return false;
}

bool history_has_build(const struct history *history, struct image *image)
{
	uint64_t key = binary_build_key(image);
	struct image *other;

	for (size_t i = 0; (other = history_image(history, i)); i++)
		if (binary_build_key(other) == key)
			return true;
	return false;
}

/* NULL if there is none. */
static struct image *find_named(const struct history *history, const char *name)
{
	struct image *image;

	for (size_t i = 0; (image = history_image(history, i)) && !has_name(image, name);)
		i++;
	return image;
}

struct hwt_error *builds_differ(const struct image *a, const struct image *b)
{
	return error_new(HWT_ERROR_FORMAT,
			 "A's %s and B's %s are different builds, and only runs of one build can "
			 "part; compare their functions instead",
			 image_name(a), image_name(b));
}

static struct hwt_error *check_names(struct session *const sessions[SIDES], const name_list *names)
{
	vector_for_each(name, names)
		if (!find_named(sessions[0]->history, *name) &&
		    !find_named(sessions[1]->history, *name))
			return error_new(HWT_ERROR_USAGE,
					 "neither recording has a binary named %s (buildid-list "
					 "shows those that it has)",
					 *name);
	return NULL;
}

static struct image *first_chosen(const struct history *history, const struct code_choice *choice)
{
	struct image *image;

	for (size_t i = 0;
	     (image = history_image(history, i)) && !code_choice_takes(choice, image);)
		i++;
	return image;
}

struct hwt_error *builds_check(struct session *const sessions[SIDES],
			       const struct code_choice *choice)
{
	const struct history *a = sessions[0]->history, *b = sessions[1]->history;
	struct hwt_error *error = has_names(choice) ? check_names(sessions, choice->names) : NULL;
	bool have_one_in_common = false;
	struct image *image;

	for (size_t i = 0; !error && (image = history_image(a, i)); i++) {
		if (!code_choice_takes(choice, image))
			continue;
		const struct image *namesake = find_named(b, binary_short_name(image));
		if (history_has_build(b, image))
			have_one_in_common = true;
		else if (namesake)
			error = builds_differ(image, namesake);
	}
	if (error || have_one_in_common || !first_chosen(a, choice) || !first_chosen(b, choice))
		return error;
	return builds_differ(first_chosen(a, choice), first_chosen(b, choice));
}
