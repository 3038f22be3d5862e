/* Sets of CPUs, written as in "0-3,8". */
#pragma once

#include "base/error.h"
#include "base/text.h"
#include "base/vector.h"

/* Ascending. */
typedef VECTOR(int) cpu_list;

MUST_CHECK struct hwt_error *cpu_list_online(cpu_list *cpus);

/* The CPUs of -C's argument, each of which must be online. NULL stands for all that are. */
MUST_CHECK struct hwt_error *cpu_list_choose(const char *text, const cpu_list *online,
					     cpu_list *cpus);

void cpu_list_format(const cpu_list *cpus, struct text *text);
