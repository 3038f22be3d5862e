#include "input/named_files.h"

#include <unistd.h>

#include "input/opening.h"

/* One that the user adds to an archive comes later than a namesake in it. */
static const struct named_file *find(const struct recording *recording, const char *name)
{
	for (size_t i = recording->named_files.count; i--;)
		if (!strcmp(recording->named_files.items[i].name, name))
			return &recording->named_files.items[i];
	return NULL;
}

bool named_file_exists(const struct recording *recording, const char *name)
{
	return recording->names_are_packed ? find(recording, name) != NULL
					   : access(name, F_OK) == 0;
}

struct hwt_error *named_file_find(struct recording *recording, const char *name,
				  const char **stored_at)
{
	const struct named_file *file = find(recording, name);

	*stored_at = file && recording->names_are_packed ? file->stored_at : NULL;
	if (recording->names_are_packed)
		return file ? NULL : error_new(HWT_ERROR_FORMAT, "%s: is not in the archive", name);
	return (file && !file->stored_at) ||
			       vector_push(&recording->named_files, (struct named_file){name, NULL})
		       ? NULL
		       : error_no_memory();
}

struct hwt_error *named_file_map(struct recording *recording, const char *name,
				 const char **stored_at, struct bytes *contents)
{
	const char *path;
	struct hwt_error *error = named_file_find(recording, name, &path);

	if (stored_at)
		*stored_at = path;
	return error ? error : opening_map(recording, path ? path : name, contents);
}
