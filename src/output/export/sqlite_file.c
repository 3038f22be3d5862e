/*
 * SQLite opens files by name, and an output file has none until it is whole. So SQLite gets a file
 * system of one file, which needs no journal, lock or sync, as nobody else can see it.
 */
#include "output/export/sqlite_file.h"

#include <dlfcn.h>
#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "input/spool.h"

struct handle {
	sqlite3_file base;
	struct sqlite_file *file;
};

static struct sqlite_file *file_of(sqlite3_file *handle)
{
	return ((struct handle *)handle)->file;
}

static int fail(sqlite3_file *handle)
{
	file_of(handle)->os_error = errno;
	return SQLITE_IOERR;
}

static int read_at(sqlite3_file *handle, void *data, int size, sqlite3_int64 offset)
{
	ssize_t got = pread(file_of(handle)->fd, data, size, offset);
	if (got < 0)
		return fail(handle);

	memset((char *)data + got, 0, size - got);
	return got == size ? SQLITE_OK : SQLITE_IOERR_SHORT_READ;
}

static int write_at(sqlite3_file *handle, const void *data, int size, sqlite3_int64 offset)
{
	for (ssize_t done = 0, written; done < size; done += written) {
		written = pwrite(file_of(handle)->fd, (const char *)data + done, size - done,
				 offset + done);
		if (written < 0)
			return fail(handle);
	}
	return SQLITE_OK;
}

static int set_size(sqlite3_file *handle, sqlite3_int64 size)
{
	return ftruncate(file_of(handle)->fd, size) < 0 ? fail(handle) : SQLITE_OK;
}

static int get_size(sqlite3_file *handle, sqlite3_int64 *size)
{
	struct stat status;
	if (fstat(file_of(handle)->fd, &status) < 0)
		return fail(handle);

	*size = status.st_size;
	return SQLITE_OK;
}

static int nothing(sqlite3_file *handle)
{
	(void)handle;
	return 0;
}

static int nothing_at_level(sqlite3_file *handle, int level)
{
	(void)level;
	return nothing(handle);
}

static int find_no_lock(sqlite3_file *handle, int *is_locked)
{
	*is_locked = false;
	return nothing(handle);
}

static int know_no_control(sqlite3_file *handle, int operation, void *argument)
{
	(void)handle, (void)operation, (void)argument;
	return SQLITE_NOTFOUND;
}

static int open_handle(sqlite3_vfs *vfs, const char *name, sqlite3_file *handle, int flags,
		       int *given_flags)
{
	static const sqlite3_io_methods methods = {
		.iVersion = 1,
		.xClose = nothing,
		.xRead = read_at,
		.xWrite = write_at,
		.xTruncate = set_size,
		.xSync = nothing_at_level,
		.xFileSize = get_size,
		.xLock = nothing_at_level,
		.xUnlock = nothing_at_level,
		.xCheckReservedLock = find_no_lock,
		.xFileControl = know_no_control,
		.xSectorSize = nothing,
		.xDeviceCharacteristics = nothing,
	};
	bool is_database = flags & SQLITE_OPEN_MAIN_DB;

	(void)name;
	*(struct handle *)handle =
		(struct handle){{is_database ? &methods : NULL}, (struct sqlite_file *)vfs};
	if (given_flags)
		*given_flags = flags;
	return is_database ? SQLITE_OK : SQLITE_CANTOPEN;
}

static int find_no_file(sqlite3_vfs *vfs, const char *name, int flags, int *exists)
{
	(void)vfs, (void)name, (void)flags;
	*exists = false;
	return SQLITE_OK;
}

static int keep_name(sqlite3_vfs *vfs, const char *name, int size, char *full_name)
{
	(void)vfs;
	snprintf(full_name, size, "%s", name);
	return SQLITE_OK;
}

static int register_file_system(struct sqlite_file *file)
{
	const sqlite3_vfs *usual = file->vfs_find(NULL);
	if (!usual)
		return SQLITE_NOMEM;

	snprintf(file->vfs_name, sizeof(file->vfs_name), "hwtrace-%d", file->fd);
	file->vfs = *usual;
	file->vfs.zName = file->vfs_name;
	file->vfs.szOsFile = sizeof(struct handle);
	file->vfs.xOpen = open_handle;
	file->vfs.xAccess = find_no_file;
	file->vfs.xFullPathname = keep_name;
	return file->vfs_register(&file->vfs, false);
}

static struct hwt_error *load_library(struct sqlite_file *file)
{
	void *library = dlopen("libsqlite3.so.0", RTLD_LAZY), *address = library;

#define FIND(name)                                                                                 \
	address = address ? dlsym(library, "sqlite3_" #name) : NULL;                               \
	memcpy((void *)&file->name, (void *)&address, sizeof(address));
	SQLITE_FUNCTIONS(FIND)
#undef FIND
	return address ? NULL
		       : error_new(HWT_ERROR_UNSUPPORTED, "this format needs SQLite: %s",
				   dlerror());
}

static struct hwt_error *open_output(struct sqlite_file *file, const char *path)
{
	struct hwt_error *error = output_file_open(&file->output, path, OUTPUT_PRIVATE);

	file->fd = file->output.fd;
	if (error || !file->output.is_stream)
		return error;
	if (isatty(file->fd))
		return error_new(HWT_ERROR_USAGE, "the format is binary: not for a terminal");
	error = spool_create(&file->fd);
	file->is_draft = !error;
	return error;
}

struct hwt_error *sqlite_file_open(struct sqlite_file *file, const char *path)
{
	*file = (struct sqlite_file){0};
	struct hwt_error *error = load_library(file);
	if (!error)
		error = open_output(file, path);
	if (error)
		return error;

	int status = register_file_system(file);
	if (status == SQLITE_OK)
		status = file->open_v2("export", &file->database,
				       SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE |
					       SQLITE_OPEN_NOMUTEX,
				       file->vfs_name);
	if (status == SQLITE_OK)
		status = file->exec(file->database,
				    "PRAGMA journal_mode = OFF; PRAGMA temp_store = MEMORY; BEGIN",
				    NULL, NULL, NULL);
	return sqlite_file_check(file, status);
}

struct hwt_error *sqlite_file_check(struct sqlite_file *file, int status)
{
	if (status == SQLITE_OK || status == SQLITE_DONE)
		return NULL;
	if (!file->os_error)
		return error_new(HWT_ERROR_OS, "%s: SQLite: %s", file->output.name,
				 file->errmsg(file->database));
	errno = file->os_error;
	return error_os("%s: cannot write to it",
			file->is_draft ? "the database's temporary file" : file->output.name);
}

static struct hwt_error *send_draft(struct sqlite_file *file)
{
	char buffer[1 << 16];
	struct hwt_error *error = NULL;
	ssize_t size = 0;

	while (!error && (size = read(file->fd, buffer, sizeof(buffer))) > 0)
		error = output_file_write(&file->output, buffer, size);
	return size < 0 ? error_os("cannot read the database's temporary file") : error;
}

struct hwt_error *sqlite_file_commit(struct sqlite_file *file)
{
	struct hwt_error *error =
		sqlite_file_check(file, file->exec(file->database, "COMMIT", NULL, NULL, NULL));

	if (!error && file->is_draft)
		error = send_draft(file);
	return error ? error : output_file_commit(&file->output);
}

void sqlite_file_close(struct sqlite_file *file)
{
	if (file->database) {
		for (sqlite3_stmt *statement; (statement = file->next_stmt(file->database, NULL));)
			file->finalize(statement);
		file->close(file->database);
	}
	if (file->vfs.zName)
		file->vfs_unregister(&file->vfs);
	if (file->is_draft)
		close(file->fd);
	output_file_close(&file->output);
}
