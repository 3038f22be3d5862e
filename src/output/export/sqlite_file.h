/* A new SQLite database in an output file. The library is loaded only when one is opened. */
#pragma once

#include <sqlite3.h>
#include <stdio.h>

#include "base/output_file.h"

/* Each is a member of struct sqlite_file, without its prefix. */
#define SQLITE_FUNCTIONS(X)                                                                        \
	X(vfs_find)                                                                                \
	X(vfs_register)                                                                            \
	X(vfs_unregister)                                                                          \
	X(open_v2)                                                                                 \
	X(close)                                                                                   \
	X(exec)                                                                                    \
	X(errmsg)                                                                                  \
	X(prepare_v2)                                                                              \
	X(next_stmt)                                                                               \
	X(bind_int64)                                                                              \
	X(bind_text)                                                                               \
	X(bind_null)                                                                               \
	X(step)                                                                                    \
	X(reset)                                                                                   \
	X(finalize)

/* It must not move while it is open. */
struct sqlite_file {
	sqlite3_vfs vfs;
	char vfs_name[32];
	sqlite3 *database;
	struct output_file output;
	/* A stream cannot seek, so its database is made here first. */
	bool is_draft;
	int fd;
	/* Of the system call that failed, or 0. */
	int os_error;
#define SQLITE_MEMBER(name) __typeof__(sqlite3_##name) *(name);
	SQLITE_FUNCTIONS(SQLITE_MEMBER)
#undef SQLITE_MEMBER
};

/* Begins a transaction. The file needs closing even if this fails. */
MUST_CHECK struct hwt_error *sqlite_file_open(struct sqlite_file *file, const char *path);

/* Makes an error of what one of the library's functions returned. */
MUST_CHECK struct hwt_error *sqlite_file_check(struct sqlite_file *file, int status);

MUST_CHECK struct hwt_error *sqlite_file_commit(struct sqlite_file *file);

/* Frees its statements too, and leaves nothing behind unless it was committed. */
void sqlite_file_close(struct sqlite_file *file);
