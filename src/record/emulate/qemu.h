/* Finds the program, QEMU and our plugin for it. */
#pragma once

#include "base/error.h"
#include "record/emulate/launch.h"

/* As execvp() would find it. False if it is nowhere on PATH. */
bool find_on_path(const char *name, char path[PATH_MAX]);

/* What would mend any error of those below. */
#define QEMU_CURE                                                                                  \
	"run `make install` in hwtrace's source, which provides one, or put a QEMU with plugins on PATH"

/*
 * Finds a QEMU that runs a tiny program with our plugin: the one on PATH, or else that which was
 * built for us. The error says what is wrong with each.
 */
MUST_CHECK struct hwt_error *qemu_find_emulator(enum guest guest, struct emulator *emulator);

/*
 * It is an error if the guest has none. The other guest of its architecture is left out then, and
 * those of the other architecture always are, as they would need another kind of trace.
 */
MUST_CHECK struct hwt_error *qemu_find(enum guest guest, struct emulators *emulators);
