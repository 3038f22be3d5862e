#include "image/locate/debuginfod.h"

#include <dlfcn.h>
#include <elfutils/debuginfod.h>
#include <errno.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/library.h"
#include "base/thread.h"
#include "image/locate/identity.h"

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

struct query {
	struct client_library library;
	const struct build_id *id;
	struct debuginfod_answer answer;
};

static struct debuginfod_answer ask(const struct client_library *library, const struct build_id *id)
{
	debuginfod_client *client = library->begin();
	if (!client)
		return failure("its client cannot start");

	struct debuginfod_answer answer = {0};
	int fd = library->find(client, id->bytes, (int)id->size, &answer.path);
	library->end(client);
	if (fd < 0)
		return failure(fd == -ENOENT ? "no server has it" : strerror(-fd));
	close(fd);
	return answer;
}

/* A sandbox can refuse both ways, and the table then stays shared. */
static void take_own_descriptors(void)
{
#ifdef SYS_close_range
	enum {
		/* CLOSE_RANGE_UNSHARE, which older headers lack. */
		IN_OWN_TABLE = 1 << 1
	};
	if (syscall(SYS_close_range, STDERR_FILENO + 1, ~0U, IN_OWN_TABLE) == 0)
		return;
#endif
	/* Second best, as the copies keep the process's files open until the thread ends. */
	unshare(CLONE_FILES);
}

/*
 * libdebuginfod 0.188 and 0.189 close a descriptor twice in each query. In between, another thread
 * could have been given the same number.
 */
static void *ask_with_own_descriptors(void *argument)
{
	struct query *query = argument;

	take_own_descriptors();
	query->answer = ask(&query->library, query->id);
	return NULL;
}

struct debuginfod_answer debuginfod_fetch(const struct image_search *search,
					  const struct build_id *id, enum debuginfod_file file)
{
	struct build_id unpadded = build_id_unpadded(id);
	struct query query = {.id = &unpadded};
	if (!debuginfod_would_ask(search, id))
		return query.answer;
	if (!load_client(&query.library, file))
		return failure("libdebuginfod.so.1 is not installed");

	pthread_t thread;
	if (!thread_start(&thread, ask_with_own_descriptors, &query))
		return ask(&query.library, query.id);
	pthread_join(thread, NULL);
	return query.answer;
}
