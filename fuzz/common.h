/* What the fuzz targets share. A target is a file NAME.c that defines the function below. */
#pragma once

#include "base/error.h"
#include "base/reader.h"

/* For the replay program, which holds all targets, the build renames it to fuzz_target_NAME. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* A private folder that goes away with the process. */
const char *fuzz_folder(void);

/* The path of a file in that folder. `path` has room for PATH_MAX. */
const char *fuzz_path(char *path, const char *name);

/* Writes a file in that folder, and the folders on its way. */
void fuzz_write(const char *name, struct bytes contents);

/*
 * Empties the folder, and fills it from an input that holds several files. The first is called
 * `first_name`. Each further one follows a line "==> NAME", with a newline before that line.
 */
void fuzz_write_files(struct bytes input, const char *first_name);

/* A copy that ends in a NUL, to be freed. */
char *fuzz_string(struct bytes bytes);

/* Consumes an error, and aborts if its message is empty. True if there was none. */
bool fuzz_passed(struct hwt_error *error);

/* For what must hold whatever the input is. */
#define REQUIRE(condition) ((condition) ? (void)0 : fuzz_unmet(__FILE__, __LINE__, #condition))
_Noreturn void fuzz_unmet(const char *file, int line, const char *condition);

struct command;

/* Runs a command of the program, as in FUZZ_RUN(info_command, "-i", path). True if it passed. */
#define FUZZ_RUN(command, ...) fuzz_run(&(command), (const char *[]){__VA_ARGS__, NULL})
bool fuzz_run(const struct command *command, const char *const *arguments);

/*
 * Runs one of many command lines that read a recording, as `choice` picks. `input` is a name in the
 * folder, and the folder is also the symfs if `has_symfs`.
 */
void fuzz_use_recording(uint8_t choice, const char *input, bool has_symfs);
