/* The options of `script` for perf's dlfilter plugins. They fill a struct dlfilter_options. */
#pragma once

#include "options.h"

extern const struct cli_option plugin_options[];
