#include "decode/idle.h"

static uint64_t record_order(const struct decoder *decoder, moment_t record)
{
	(void)decoder;
	return record;
}

static void close_decoder(struct decoder *decoder)
{
	free(decoder);
}

struct hwt_error *idle_decoder_open(struct decoder **decoder)
{
	static const struct decoder_ops ops = {.record_order = record_order,
					       .close = close_decoder};

	*decoder = calloc(1, sizeof(**decoder));
	if (!*decoder)
		return error_no_memory();
	(*decoder)->ops = &ops;
	return NULL;
}
