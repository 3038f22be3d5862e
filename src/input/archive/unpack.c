#include "input/archive/unpack.h"

#include <dirent.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/path.h"
#include "image/locate/locate.h"
#include "input/archive/extract.h"
#include "input/archive/format.h"
#include "input/opening.h"
#include "input/snapshot/packed.h"
#include "input/snapshot/snapshot.h"
#include "input/spool.h"

/* `home` is where the manifest lies: nothing, or a folder with its slash. */
static struct hwt_error *name_parts(struct unpacked *unpacked, const char *home)
{
	const char *folder = unpacked->folder.path;

	unpacked->has_code =
		path_format(unpacked->path, "%s/%s" ARCHIVE_RECORDING, folder, home) &&
		path_format(unpacked->root, "%s/%s" ARCHIVE_ROOT, folder, home) &&
		path_format(unpacked->cache, "%s/%s" ARCHIVE_CACHE, folder, home) &&
		path_format(unpacked->kallsyms, "%s/%s" ARCHIVE_KALLSYMS, folder, home) &&
		path_format(unpacked->vmlinux, "%s/%s" ARCHIVE_VMLINUX, folder, home) &&
		(access(unpacked->path, F_OK) == 0 ||
		 (path_format(unpacked->path, "%s/%s" ARCHIVE_SNAPSHOT "/" PACKED_SNAPSHOT_INDEX,
			      folder, home) &&
		  access(unpacked->path, F_OK) == 0));
	return unpacked->has_code ? NULL
				  : error_new(HWT_ERROR_FORMAT, "the archive holds no recording");
}

static struct hwt_error *choose_member(struct unpacked *unpacked, const struct extracted *found)
{
	if (found->manifests.count == 1)
		return name_parts(unpacked, found->manifests.first);

	/* A raw trace is known only by being alone. */
	const struct members *members = found->usual_recordings.count == 1
						? &found->usual_recordings
					: found->recordings.count ? &found->recordings
								  : &found->files;
	if (members->count > 1 && found->recordings.count)
		return error_new(
			HWT_ERROR_FORMAT,
			"the archive holds %zu recordings, such as %s and %s; unpack it, and name one",
			members->count, members->first, members->second);
	if (members->count != 1 ||
	    !path_format(unpacked->path, "%s/%s", unpacked->folder.path, members->first))
		return error_new(
			HWT_ERROR_FORMAT,
			"the archive holds no recording: no perf.data, no snapshot.ini, and not just one file");
	return NULL;
}

static struct hwt_error *unpack_bytes(struct unpacked *unpacked, struct bytes packed)
{
	struct extracted found = {0};
	struct inflater *inflater;
	struct bytes start;
	struct hwt_error *error = inflater_open(packed, &inflater);

	if (!error)
		error = inflater_peek(inflater, &start);
	if (!error && !is_container(start))
		error = inflater_map(inflater, unpacked->name, &unpacked->contents);
	else if (!error && !(error = scratch_open(&unpacked->folder)) &&
		 !(error = extract_all(inflater, packed.size, unpacked->folder.path, &found)))
		error = choose_member(unpacked, &found);
	inflater_close(inflater);
	return error_wrap(error, "%s", unpacked->name);
}

struct hwt_error *unpack_input(struct unpacked *unpacked, const char *path)
{
	struct stat status;

	if (!path_format(unpacked->path, "%s", path) ||
	    !path_format(unpacked->name, "%s", input_name(path)))
		return error_new(HWT_ERROR_USAGE, "the name of the input is too long");
	if (is_snapshot(path) ||
	    (strcmp(path, "-") != 0 && stat(path, &status) == 0 && S_ISDIR(status.st_mode)))
		return NULL;

	struct bytes input;
	struct hwt_error *error = spool_map_input(path, &input);
	if (!error && (is_compressed(input) || is_container(input))) {
		error = unpack_bytes(unpacked, input);
		file_unmap(&input);
	} else {
		unpacked->contents = input;
	}
	if (!error && !unpacked->folder.path && !unpacked->contents.size)
		return error_new(HWT_ERROR_FORMAT, "%s: the file is empty", unpacked->name);
	return error;
}

/* Links into `ours` whatever only `theirs` has, so that one search covers both. */
/* NOLINTNEXTLINE(misc-no-recursion): the length of a path bounds it. */
static void underlay(const char *ours, const char *theirs)
{
	struct stat status;
	if (symlink(theirs, ours) == 0 || lstat(ours, &status) < 0 || !S_ISDIR(status.st_mode))
		return;
	DIR *folder = opendir(theirs);
	if (!folder)
		return;

	for (struct dirent *entry; (entry = readdir(folder));) {
		const char *name = entry->d_name;
		char our_path[PATH_MAX], their_path[PATH_MAX];
		if (strcmp(name, ".") != 0 && strcmp(name, "..") != 0 &&
		    path_format(our_path, "%s/%s", ours, name) &&
		    path_format(their_path, "%s/%s", theirs, name))
			underlay(our_path, their_path);
	}
	closedir(folder);
}

static void fall_back_on(const char *ours, const char *theirs)
{
	char absolute[PATH_MAX];
	if (theirs && realpath(theirs, absolute))
		underlay(ours, absolute);
}

static void redirect_search(struct unpacked *archive, struct image_search *search)
{
	mkdir(archive->root, 0700);
	mkdir(archive->cache, 0700);
	fall_back_on(archive->cache, search->build_id_directory);
	fall_back_on(archive->root, search->symfs);
	search->symfs = archive->root;
	search->build_id_directory = NULL;
	if (!search->kallsyms && access(archive->kallsyms, F_OK) == 0)
		search->kallsyms = archive->kallsyms;
	if (!search->vmlinux && access(archive->vmlinux, F_OK) == 0)
		search->vmlinux = archive->vmlinux;
}

/* The folder is gone by the time that anybody reads of it. NULL when memory runs out. */
static const char *without_folder(const struct unpacked *unpacked, const char *text,
				  struct arena *arena)
{
	struct image_search names = {.archive = unpacked->name,
				     .unpacked_to = unpacked->folder.path};
	struct text plain = {0};

	locate_describe(&names, text, &plain);
	const char *copy = plain.failed ? NULL : arena_string(arena, plain.data, plain.size);
	text_free(&plain);
	return copy;
}

static struct hwt_error *rename_error(const struct unpacked *unpacked, struct hwt_error *error)
{
	struct arena arena = {0};
	const char *message = without_folder(unpacked, error->message, &arena);
	struct hwt_error *plain =
		message ? error_new(error->code, "%s", message) : error_no_memory();

	arena_free(&arena);
	error_free(error);
	return plain;
}

static bool rename_recording(const struct unpacked *unpacked, struct recording *recording)
{
	vector_for_each(warning, &recording->warnings)
		if (!(*warning = without_folder(unpacked, *warning, &recording->arena)))
			return false;
	vector_for_each(code, &recording->placed_code) {
		if (path_is_under(code->path, unpacked->folder.path))
			code->stored_at = code->path;
		if (!(code->path = without_folder(unpacked, code->path, &recording->arena)))
			return false;
	}
	recording->path = opening_format(recording, "%s", unpacked->name);
	return recording->path;
}

struct hwt_error *unpack_finish(struct unpacked *unpacked, struct hwt_error *error,
				struct recording *recording, struct image_search *search)
{
	if (!unpacked->folder.path)
		return error;
	if (!error && unpacked->has_code)
		error = error_wrap(archive_check_mappings(recording), "%s", unpacked->name);
	if (error)
		return rename_error(unpacked, error);

	if (unpacked->has_code) {
		search->archive = unpacked->name;
		search->unpacked_to = unpacked->folder.path;
		redirect_search(unpacked, search);
		recording->container = "hwtrace archive";
	}
	return rename_recording(unpacked, recording) ? NULL : error_no_memory();
}

void unpack_close(struct unpacked *unpacked)
{
	file_unmap(&unpacked->contents);
	scratch_close(&unpacked->folder);
}
