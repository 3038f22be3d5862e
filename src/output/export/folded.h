/* Folded stacks: a line for each path of calls, as "thread;main;parse 1200". */
#pragma once

#include "output/export/export.h"

struct hwt_error *folded_write(struct session *session, const struct export_request *request);
