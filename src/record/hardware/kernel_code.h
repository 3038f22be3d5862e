/*
 * Tells a recording what code the kernel has as it begins: the kernel's own place, its modules and
 * its BPF programs. For --kcore it also copies that code. kernel_watch.h takes it from there.
 */
#pragma once

#include "record/hardware/kernel_watch.h"

/*
 * Begins the watch too. With a `folder`, it writes kcore, kallsyms and modules there. The kernel
 * patches its own code, so no file on disk has what it runs.
 */
MUST_CHECK struct hwt_error *
kernel_code_describe(struct kernel_watch *watch, const struct sample_id *stamp, const char *folder);
