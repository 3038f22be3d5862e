/*
 * Finds out whether a QEMU works with a plugin, by running a program of three instructions. A
 * version number cannot tell: distributions build the same release with and without plugins.
 */
#pragma once

#include "base/error.h"
#include "record/emulate/launch.h"

/* NULL if the plugin saw it run, and the emulator then has its files. Else QEMU's complaint. */
MUST_CHECK struct hwt_error *trial_run(enum guest guest, struct emulator *emulator);
