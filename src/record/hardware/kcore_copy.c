#include "record/hardware/kcore_copy.h"

#include <unistd.h>

#include "base/file.h"
#include "base/output_file.h"
#include "base/path.h"
#include "image/kernel/kcore_excerpt.h"

static struct hwt_error *save(const char *folder, const char *name, struct bytes contents)
{
	char path[PATH_MAX];
	if (!path_format(path, "%s/%s", folder, name))
		return error_new(HWT_ERROR_USAGE, "the name of the output is too long");
	struct output_file copy;
	struct hwt_error *error = output_file_open(&copy, path, OUTPUT_PRIVATE);
	if (!error)
		error = output_file_write(&copy, contents.data, contents.size);
	if (!error)
		error = output_file_commit(&copy);
	output_file_close(&copy);
	return error;
}

/* A kernel without modules has no list of them, and the copy is then empty. */
static struct hwt_error *copy_list(const char *original, const char *folder)
{
	struct text list = {0};
	struct hwt_error *error = access(original, F_OK) == 0 ? file_read(original, &list) : NULL;
	if (!error)
		error = save(folder, strrchr(original, '/') + 1,
			     (struct bytes){(const uint8_t *)list.data, list.size});
	text_free(&list);
	return error;
}

struct hwt_error *kcore_copy(const char *folder)
{
	struct bytes core;
	struct hwt_error *error = kcore_excerpt_read(&core);
	if (!error)
		error = save(folder, "kcore", core);
	file_unmap(&core);
	if (!error)
		error = copy_list("/proc/kallsyms", folder);
	if (!error)
		error = copy_list("/proc/modules", folder);
	return error_wrap(error, "--kcore");
}
