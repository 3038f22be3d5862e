/*
 * The files in which `record` looks for a function by its name: a command's program and the
 * libraries that it will load as it starts, or all that running processes have mapped. Add to a
 * zeroed list, which then has a program first.
 */
#pragma once

#include "record/code_place.h"
#include "record/request.h"

#include "base/vector.h"

struct program_file {
	/* As its process knows it, which may be in a container. */
	char *path;
	int fd;
	/* Its offset is 0. */
	struct code_place place;
};

typedef VECTOR(struct program_file) program_files;

MUST_CHECK struct hwt_error *program_files_add(program_files *files, const char *path);

/* What -p or -t have mapped. */
MUST_CHECK struct hwt_error *program_files_add_running(program_files *files,
						       const struct record_request *request);

/* The program, or for a script its interpreter. */
MUST_CHECK struct hwt_error *program_files_add_command(program_files *files, const char *command);

/*
 * Asks the program's loader, which runs none of the program. `qemu` is the emulator for that, or
 * NULL.
 */
MUST_CHECK struct hwt_error *program_files_add_libraries(program_files *files, const char *command,
							 const char *qemu);

/* A path by which we can open it, which is its own if that will do. */
void program_file_reach(const struct program_file *file, char path[PATH_MAX]);

void program_files_free(program_files *files);
