#include "code/debuginfod.h"

#include <dlfcn.h>
#include <elfutils/debuginfod.h>
#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/library.h"
#include "code/stand_in_id.h"

struct client_library {
	__typeof__(debuginfod_begin) *begin;
	__typeof__(debuginfod_find_executable) *find;
	__typeof__(debuginfod_end) *end;
};

/* Linking it would make every run load libcurl and its TLS libraries. */
static bool load_client(struct client_library *client, enum debuginfod_file file)
{
	const char *find = file == DEBUGINFOD_EXECUTABLE ? "debuginfod_find_executable"
							 : "debuginfod_find_debuginfo";
	void *library = dlopen("libdebuginfod.so.1", RTLD_LAZY);

	return library && library_function(library, "debuginfod_begin", (void *)&client->begin) &&
	       library_function(library, find, (void *)&client->find) &&
	       library_function(library, "debuginfod_end", (void *)&client->end);
}

static struct debuginfod_answer failure(const char *reason)
{
	struct debuginfod_answer answer = {0};
	snprintf(answer.failure, sizeof(answer.failure), "debuginfod: %s", reason);
	return answer;
}

bool debuginfod_would_ask(const struct image_search *search, const struct build_id *id)
{
	const char *urls = getenv("DEBUGINFOD_URLS");
	return urls && *urls && id->size && !is_stand_in_id(id) && !search->archive;
}

struct debuginfod_answer debuginfod_fetch(const struct image_search *search,
					  const struct build_id *id, enum debuginfod_file file)
{
	struct debuginfod_answer answer = {0};
	if (!debuginfod_would_ask(search, id))
		return answer;

	struct client_library library;
	if (!load_client(&library, file))
		return failure("libdebuginfod.so.1 is not installed");
	debuginfod_client *client = library.begin();
	if (!client)
		return failure("its client cannot start");

	int fd = library.find(client, id->bytes, (int)id->size, &answer.path);
	library.end(client);
	if (fd < 0)
		return failure(fd == -ENOENT ? "no server has it" : strerror(-fd));
	close(fd);
	return answer;
}
