/* A kernel module's file, laid out and relocated as the kernel's loader does it. */
#pragma once

#include "image/image_data.h"

/* Settles the module's state, code and own symbols. The caller holds its lock, not the kernel's. */
void module_load(struct image *module);
