/* --kcore: the kernel's code as it runs, which its own patching has made unlike any file. */
#pragma once

#include "base/error.h"

/* Writes kcore, kallsyms and modules into the folder. */
MUST_CHECK struct hwt_error *kcore_copy(const char *folder);
