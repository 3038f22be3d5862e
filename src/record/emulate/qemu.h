/* Finds the program, QEMU and our plugin for it. */
#pragma once

#include "base/error.h"
#include "record/emulate/guest.h"

/* As execvp() would find it. False if it is nowhere on PATH. */
bool find_on_path(const char *name, char path[PATH_MAX]);

/* It is an error if the guest's own QEMU is missing or unsupported. Others are just left out. */
MUST_CHECK struct hwt_error *qemu_find(enum guest guest, struct launch_paths *paths);
