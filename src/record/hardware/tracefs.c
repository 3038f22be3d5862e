#include "record/hardware/tracefs.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <unistd.h>

#include "base/file.h"
#include "base/nearest.h"
#include "base/path.h"
#include "record/machine.h"
#include "writer/perf_bytes.h"

/* The tracepoints of this system come first in the tracing data, and without its name. */
#define FTRACE "ftrace"

static struct hwt_error *find_root(char root[PATH_MAX])
{
	static const char *const places[] = {"kernel/tracing", "kernel/debug/tracing"};
	char events[PATH_MAX];

	for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
		if (!path_format(root, "%s/%s", sysfs_root(), places[i]) ||
		    !path_format(events, "%s/events", root))
			break;
		if (access(events, R_OK | X_OK) == 0)
			return NULL;
		if (errno == EACCES && i == 0)
			return error_new(
				HWT_ERROR_OS,
				"only root may read the tracepoints in %s (cure: record as "
				"root, or mount -o remount,mode=755 %s)",
				root, root);
	}
	return error_new(HWT_ERROR_OS,
			 "tracefs is not mounted (cure: mount -t tracefs nodev "
			 "%s/kernel/tracing)",
			 sysfs_root());
}

struct search {
	char root[PATH_MAX];
	const char *system, *name;
	struct tracepoints *found;
	/* For a suggestion: the names at the deepest level that the search has reached. */
	struct text others;
	bool has_system;
};

/* A folder without an id is no event that can be opened, and the rest are no folders. */
static struct hwt_error *add_tracepoint(struct search *search, const char *system, const char *name)
{
	char path[PATH_MAX];
	if (!path_format(path, "%s/events/%s/%s/id", search->root, system, name) ||
	    (access(path, F_OK) < 0 && errno != EACCES))
		return NULL;

	struct text id = {0};
	struct arena *names = &search->found->names;
	struct hwt_error *error = file_read(path, &id);
	text_append(&id, "", 1);
	if (!error) {
		struct tracepoint tracepoint = {arena_string(names, system, strlen(system)),
						arena_string(names, name, strlen(name)),
						id.failed ? 0 : strtoull(id.data, NULL, 10)};
		if (id.failed || !tracepoint.system || !tracepoint.name ||
		    !vector_push(&search->found->list, tracepoint))
			error = error_no_memory();
	}
	text_free(&id);
	return error;
}

static int is_visible(const struct dirent *entry)
{
	return entry->d_name[0] != '.';
}

static int list_folder(const struct search *search, const char *system, struct dirent ***entries)
{
	char path[PATH_MAX];

	*entries = NULL;
	return path_format(path, "%s/events/%s", search->root, system)
		       ? scandir(path, entries, is_visible, alphasort)
		       : 0;
}

static struct hwt_error *search_system(struct search *search, const char *system)
{
	struct dirent **entries;
	struct hwt_error *error = NULL;
	int count = list_folder(search, system, &entries);

	if (!search->has_system)
		search->others.size = 0;
	search->has_system = true;
	for (int i = 0; i < count; i++) {
		text_printf(&search->others, "%s ", entries[i]->d_name);
		if (!error && !fnmatch(search->name, entries[i]->d_name, 0))
			error = add_tracepoint(search, system, entries[i]->d_name);
		free(entries[i]);
	}
	free(entries);
	return error;
}

static struct hwt_error *search_systems(struct search *search)
{
	struct dirent **entries;
	struct hwt_error *error = NULL;
	int count = list_folder(search, "", &entries);

	for (int i = 0; i < count; i++) {
		if (!search->has_system)
			text_printf(&search->others, "%s ", entries[i]->d_name);
		if (!error && !fnmatch(search->system, entries[i]->d_name, 0))
			error = search_system(search, entries[i]->d_name);
		free(entries[i]);
	}
	free(entries);
	return error;
}

struct hwt_error *tracefs_find(const char *system, const char *name, struct tracepoints *found)
{
	struct search search = {.system = system, .name = name, .found = found};
	size_t before = found->list.count;
	struct hwt_error *error = find_root(search.root);

	if (!error)
		error = search_systems(&search);
	if (!error && found->list.count == before) {
		error = error_new(HWT_ERROR_USAGE, "there is no such tracepoint in %s/events",
				  search.root);
		if (search.others.size && !search.others.failed)
			error = suggest_among(search.others.data, search.has_system ? name : system,
					      error);
	}
	text_free(&search.others);
	return error;
}

struct description {
	char root[PATH_MAX];
	struct text *out;
	/* The first one. Nothing is read after it. */
	struct hwt_error *error;
};

static void put_name(struct text *out, const char *name)
{
	put_bytes(out, name, strlen(name) + 1);
}

/* Its size in `width` bytes, and then its contents. */
PRINTF_LIKE(3)
static void put_file(struct description *description, size_t width, const char *format, ...)
{
	char name[PATH_MAX], path[PATH_MAX];
	struct text contents = {0};
	va_list arguments;

	va_start(arguments, format);
	bool fits = path_vformat(name, format, arguments) &&
		    path_format(path, "%s/%s", description->root, name);
	va_end(arguments);
	if (!description->error)
		description->error =
			fits ? file_read(path, &contents)
			     : error_new(HWT_ERROR_OS, "a path in tracefs is too long");
	put_bytes(description->out, &(uint64_t){contents.size}, width);
	put_bytes(description->out, contents.data, contents.size);
	text_free(&contents);
}

static int compare_tracepoints(const void *left, const void *right)
{
	const struct tracepoint *a = left, *b = right;
	int order = COMPARE(!strcmp(b->system, FTRACE), !strcmp(a->system, FTRACE));

	if (!order)
		order = strcmp(a->system, b->system);
	return order ? order : COMPARE(a->id, b->id);
}

/* Takes the run of one system's tracepoints off the front, and gives the first that is left. */
static const struct tracepoint *put_formats(struct description *description, const char *system,
					    const struct tracepoint *next,
					    const struct tracepoint *end)
{
	const struct tracepoint *stop = next;
	while (stop < end && !strcmp(stop->system, system))
		stop++;

	put_u32(description->out, stop - next);
	for (; next < stop; next++)
		put_file(description, sizeof(uint64_t), "events/%s/%s/format", system, next->name);
	return stop;
}

static void put_systems(struct description *description, const struct tracepoints *tracepoints)
{
	struct tracepoint *sorted = calloc(tracepoints->list.count, sizeof(*sorted));
	size_t count = 0, systems = 0;
	if (!sorted) {
		description->out->failed = true;
		return;
	}

	memcpy(sorted, tracepoints->list.items, tracepoints->list.count * sizeof(*sorted));
	qsort(sorted, tracepoints->list.count, sizeof(*sorted), compare_tracepoints);
	for (size_t i = 0; i < tracepoints->list.count; i++) {
		systems += strcmp(sorted[i].system, count ? sorted[count - 1].system : FTRACE) != 0;
		if (!count || compare_tracepoints(&sorted[i], &sorted[count - 1]))
			sorted[count++] = sorted[i];
	}

	const struct tracepoint *end = sorted + count;
	const struct tracepoint *next = put_formats(description, FTRACE, sorted, end);
	put_u32(description->out, systems);
	while (next < end) {
		put_name(description->out, next->system);
		next = put_formats(description, next->system, next, end);
	}
	free(sorted);
}

/* Some fields point to the kernel's constant strings. Not everyone may learn their addresses. */
static void put_kernel_strings(struct description *description)
{
	if (description->error)
		return;
	put_file(description, sizeof(uint32_t), "printk_formats");
	error_free(description->error);
	description->error = NULL;
}

struct hwt_error *tracefs_describe(const struct tracepoints *tracepoints, struct text *data)
{
	static const char *const headers[] = {"header_page", "header_event"};
	const uint8_t is_big_endian = 0, size_of_long = sizeof(long);
	struct description description = {.out = data};

	description.error = find_root(description.root);
	put_name(data, "\x17\x08\x44tracing0.6");
	put_bytes(data, &is_big_endian, 1);
	put_bytes(data, &size_of_long, 1);
	put_u32(data, getpagesize());
	for (size_t i = 0; i < ARRAY_SIZE(headers); i++) {
		put_name(data, headers[i]);
		put_file(&description, sizeof(uint64_t), "events/%s", headers[i]);
	}
	put_systems(&description, tracepoints);
	/* No symbols and no names of threads, as a perf.data has both in other places. */
	put_u32(data, 0);
	put_kernel_strings(&description);
	put_u64(data, 0);
	return !description.error && data->failed ? error_no_memory() : description.error;
}

void tracepoints_free(struct tracepoints *tracepoints)
{
	vector_free(&tracepoints->list);
	arena_free(&tracepoints->names);
}
