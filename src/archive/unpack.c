#include "archive/unpack.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "archive/format.h"
#include "archive/tar_reader.h"
#include "base/limits.h"
#include "base/path.h"
#include "code/inflate.h"
#include "code/locate.h"
#include "input/opening.h"
#include "input/spool.h"

bool is_archive(const char *path)
{
	struct stat status;
	if (!strcmp(path, "-") || stat(path, &status) < 0 || !S_ISREG(status.st_mode))
		return false;
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return false;

	uint8_t magic[4];
	bool whole = read(fd, magic, sizeof(magic)) == sizeof(magic);
	close(fd);
	return whole && inflate_is_zstd((struct bytes){magic, sizeof(magic)});
}

static struct hwt_error *check_manifest(struct tar_reader *reader)
{
	struct tar_member member;
	char text[4096] = "";
	struct hwt_error *error = tar_reader_next(reader, &member);
	if (!error && !strcmp(member.name, ARCHIVE_MANIFEST))
		error = tar_reader_text(reader, member.size, text, sizeof(text));
	if (error)
		return error;

	size_t length = strlen(ARCHIVE_SIGNATURE);
	unsigned long version =
		strncmp(text, ARCHIVE_SIGNATURE, length) ? 0 : strtoul(text + length, NULL, 10);
	if (!version)
		return error_new(HWT_ERROR_FORMAT,
				 "is no archive of hwtrace: it does not begin with a manifest");
	if (version > ARCHIVE_VERSION)
		return error_new(HWT_ERROR_UNSUPPORTED,
				 "is an archive of version %lu, and this hwtrace reads up to "
				 "version %d; use a newer one",
				 version, ARCHIVE_VERSION);
	return NULL;
}

static struct hwt_error *check_member(const struct tar_member *member, const char *folder)
{
	struct statvfs disk;
	if (!archive_name_is_safe(member->name))
		return error_new(HWT_ERROR_FORMAT, "its name leads out of the archive");
	if (member->type != TAR_FILE && (member->type != TAR_FOLDER || member->size))
		return error_new(HWT_ERROR_FORMAT, "is not a plain file");
	if (statvfs(folder, &disk) == 0 && disk.f_blocks &&
	    member->size / disk.f_frsize > disk.f_bavail)
		return error_new(HWT_ERROR_OS,
				 "its %" PRIu64
				 " bytes do not fit in the temporary folder (TMPDIR moves it)",
				 member->size);
	return NULL;
}

static void make_folders(char *path, size_t existing)
{
	for (char *slash = path + existing; (slash = strchr(slash + 1, '/'));) {
		*slash = 0;
		mkdir(path, 0700);
		*slash = '/';
	}
}

static struct hwt_error *copy_contents(struct tar_reader *reader, uint64_t size, int fd)
{
	uint8_t buffer[64 * 1024];
	struct hwt_error *error = NULL;
	for (uint64_t left = size; left && !error;) {
		size_t part = MIN(left, sizeof(buffer));
		error = tar_reader_read(reader, buffer, part);
		if (!error)
			error = spool_write(fd, (struct bytes){buffer, part});
		left -= part;
	}
	return error ? error : tar_reader_read(reader, buffer, tar_padding(size));
}

/* The folder holds nothing but what this makes, so no link can lie on the way. */
static struct hwt_error *extract(struct tar_reader *reader, const struct tar_member *member,
				 const char *folder)
{

	char path[PATH_MAX];
	if (!path_format(path, "%s/%s", folder, member->name))
		return error_new(HWT_ERROR_FORMAT, "its name is too long");
	make_folders(path, strlen(folder));
	int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (fd < 0)
		return errno == EEXIST ? error_new(HWT_ERROR_FORMAT, "is in the archive twice")
				       : error_os("cannot unpack it");
	struct hwt_error *error = copy_contents(reader, member->size, fd);
	close(fd);
	return error;
}

static const char *make_printable(char *name)
{
	for (char *letter = name; *letter; letter++)
		if (iscntrl((unsigned char)*letter))
			*letter = '?';
	return name;
}

static uint64_t room_for_members(const struct tar_reader *reader)
{
	struct stat status;
	return limit_of_expansion(LIMIT_ARCHIVE_MIB, LIMIT_ARCHIVE_RATIO,
				  fstat(reader->fd, &status) == 0 ? status.st_size : 0);
}

static struct hwt_error *extract_all(struct tar_reader *reader, const char *folder)
{
	uint64_t room = room_for_members(reader);

	for (size_t count = 0; count <= LIMIT_ARCHIVE_MEMBERS; count++) {
		struct tar_member member;
		struct hwt_error *error = tar_reader_next(reader, &member);
		if (error || !*member.name)
			return error;
		error = check_member(&member, folder);
		if (!error && __builtin_sub_overflow(room, member.size, &room))
			error = error_new(
				HWT_ERROR_UNSUPPORTED,
				"the archive expands past the limit of %d MiB and %d times its size",
				LIMIT_ARCHIVE_MIB, LIMIT_ARCHIVE_RATIO);
		if (!error && member.type != TAR_FOLDER)
			error = extract(reader, &member, folder);
		if (error)
			return error_wrap(error, "%s", make_printable(member.name));
	}
	return error_new(HWT_ERROR_UNSUPPORTED, "the archive has more than the limit of %d members",
			 LIMIT_ARCHIVE_MEMBERS);
}

static struct hwt_error *unpack(const char *path, struct scratch *folder)
{
	struct tar_reader reader;
	struct hwt_error *error = tar_reader_open(&reader, path);
	if (!error)
		error = check_manifest(&reader);
	if (!error)
		error = scratch_open(folder);
	if (!error)
		error = extract_all(&reader, folder->path);
	tar_reader_close(&reader);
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

static void redirect_search(struct archive *archive, struct image_search *search)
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

static bool name_parts(struct archive *archive)
{
	const char *folder = archive->folder.path;
	return path_format(archive->recording, "%s/" ARCHIVE_RECORDING, folder) &&
	       path_format(archive->root, "%s/" ARCHIVE_ROOT, folder) &&
	       path_format(archive->cache, "%s/" ARCHIVE_CACHE, folder) &&
	       path_format(archive->kallsyms, "%s/" ARCHIVE_KALLSYMS, folder) &&
	       path_format(archive->vmlinux, "%s/" ARCHIVE_VMLINUX, folder);
}

/* The folder is gone by the time that anybody reads of it. */
static struct hwt_error *without_folder(struct hwt_error *error, const struct image_search *search)
{
	struct text message = {0};

	locate_describe(search, error->message, &message);
	struct hwt_error *plain =
		message.failed ? error_no_memory() : error_new(error->code, "%s", message.data);
	text_free(&message);
	error_free(error);
	return plain;
}

struct hwt_error *archive_open(struct archive *archive, const char *path,
			       struct image_search *search, struct recording **recording)
{
	struct hwt_error *error = unpack(path, &archive->folder);
	if (!error && (!name_parts(archive) || access(archive->recording, F_OK) < 0))
		error = error_new(HWT_ERROR_FORMAT, "the archive holds no recording");
	if (!error)
		error = recording_open(archive->recording, recording);
	if (!error)
		error = archive_check_mappings(*recording);
	search->archive = archive->folder.path ? path : NULL;
	search->unpacked_to = archive->folder.path;
	if (error)
		return error_wrap(without_folder(error, search), "%s", path);

	redirect_search(archive, search);
	(*recording)->container = "hwtrace archive";
	(*recording)->path = opening_format(*recording, "%s", path);
	return (*recording)->path ? NULL : error_no_memory();
}

void archive_close(struct archive *archive)
{
	scratch_close(&archive->folder);
}
