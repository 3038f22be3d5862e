#include "base/libarchive.h"

#include "base/library.h"

struct hwt_error *libarchive_load(struct libarchive *library)
{
	void *handle = dlopen("libarchive.so.13", RTLD_LAZY);

#define AND_FOUND(name) &&library_function(handle, "archive_" #name, (void *)&library->name)
	if (handle LIBARCHIVE_FUNCTIONS(AND_FOUND))
		return NULL;
	return error_new(HWT_ERROR_UNSUPPORTED, "archives and compressed files need libarchive: %s",
			 dlerror());
}

const char *libarchive_cause(const struct libarchive *library, struct archive *archive)
{
	const char *cause = library->error_string(archive);
	return cause ? cause : "no cause is given";
}
