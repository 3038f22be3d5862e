/* The options that tell of a bare CoreSight dump what its trace unit's registers would. */
#pragma once

#include "options.h"
#include "protocol/coresight/raw.h"

/* Their target is a struct arm_options. */
extern const struct cli_option arm_options[];

/* The name of one that was given and is only for bare dumps, or NULL. */
const char *arm_option_given(const struct arm_options *arm);
