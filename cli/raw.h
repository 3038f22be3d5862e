/* The options that tell of a bare trace what a perf.data file would. */
#pragma once

#include "raw_arm.h"

/* Their target is a struct raw_options. */
extern const struct cli_option raw_options[], pt_options[];

/* For --image. Takes a struct raw_options. */
struct hwt_error *take_image(void *target, const char *argument);

/* Checks them against each other, and fills in what follows from them. */
MUST_CHECK struct hwt_error *raw_options_complete(struct raw_options *raw,
						  const struct arm_options *arm);
