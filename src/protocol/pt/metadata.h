/* Reads Intel PT's AUXTRACE_INFO, and the config of its event. */
#pragma once

#include "input/recording.h"

MUST_CHECK struct hwt_error *pt_setup_read(struct recording *recording);
