#include "shard_option.h"

#include "decode/shard.h"

static struct hwt_error *take_shard(void *target, const char *argument)
{
	uint64_t numbers[2];
	struct hwt_error *error = parse_numbers(argument, 2, UINT32_MAX, numbers);
	if (error)
		return error;

	if (!numbers[0] || numbers[0] > numbers[1])
		return error_new(HWT_ERROR_USAGE, "shards are counted from 1: K goes from 1 to N");
	*(struct shard *)target = (struct shard){numbers[0] - 1, numbers[1]};
	return NULL;
}

const struct cli_option shard_options[] = {
	{"shard", 0, "K/N", "only part K of N, counted from 1, for hwtrace merge", take_shard, 0},
	{0},
};
