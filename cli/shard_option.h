/* --shard, which only the commands that count can take. */
#pragma once

#include "options.h"

extern const struct cli_option shard_options[];

#define SHARD_GROUP(input)                                                                         \
	{                                                                                          \
		"Sharing the work among machines", shard_options, &(input)->work.shard             \
	}
