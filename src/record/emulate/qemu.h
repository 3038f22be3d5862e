/*
 * Finds a QEMU that works with our plugin, and the build of the plugin that it loads. A version
 * number cannot tell, as distributions build the same release with and without plugins. So each
 * candidate has to run a program of three instructions. The emulator that is found goes to
 * launch_prepare().
 */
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
MUST_CHECK struct hwt_error *qemu_find_emulator(enum guest_id guest, struct emulator *emulator);

/* The same for a recording, which cannot do without it. The error also tells the cure. */
MUST_CHECK struct hwt_error *qemu_require_emulator(enum guest_id guest, struct emulator *emulator);
