/*
 * Finds out whether a QEMU works with a plugin, by running a program of three instructions. A
 * version number cannot tell: distributions build the same release with and without plugins.
 */
#pragma once

#include "base/error.h"
#include "record/emulate/guest.h"

/* NULL if the plugin saw the program run. Otherwise the error has QEMU's own complaint. */
MUST_CHECK struct hwt_error *trial_run(enum guest guest, const struct emulator *emulator);
