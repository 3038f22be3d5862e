/* --kcore: the kernel's code as it runs, which its own patching has made unlike any file. */
#pragma once

#include "record/kernel_code.h"

/* Writes kcore, kallsyms and modules into the folder. */
MUST_CHECK struct hwt_error *kcore_copy(const struct kernel_code *code, const char *folder);
