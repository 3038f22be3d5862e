/* What `info` says of how Intel PT was set up. See struct info_ops. */
#pragma once

#include <stdio.h>

#include "protocol/pt/config.h"

const char *pt_why_untimed(const struct recording *recording);
void pt_print_setup(const struct recording *recording, FILE *out);
