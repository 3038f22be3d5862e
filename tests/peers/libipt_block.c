/* Counts instructions with libipt's block decoder, its fastest, and prints the counts as JSON. */
#include <inttypes.h>
#include <stdio.h>

#include "libipt_common.h"

/* Returns the error that ends the run. */
static int count_run(struct pt_block_decoder *decoder, int status, uint64_t *instructions)
{
	while (status >= 0) {
		if (status & pts_event_pending) {
			struct pt_event event;
			status = pt_blk_event(decoder, &event, sizeof(event));
			continue;
		}
		struct pt_block block;
		block.ninsn = 0;
		status = pt_blk_next(decoder, &block, sizeof(block));
		*instructions += block.ninsn;
	}
	return status;
}

int main(int argc, char **argv)
{
	struct peer_input input;
	peer_open(&input, argc, argv);

	struct pt_block_decoder *decoder = pt_blk_alloc_decoder(&input.config);
	if (pt_blk_set_image(decoder, input.image) < 0)
		peer_fail("the decoder");

	uint64_t instructions = 0, errors = 0;
	while (count_run(decoder, pt_blk_sync_forward(decoder), &instructions) != -pte_eos)
		errors++;
	printf("{\"instructions\": %" PRIu64 ", \"errors\": %" PRIu64 "}\n", instructions, errors);

	pt_blk_free_decoder(decoder);
	peer_close(&input);
	return 0;
}
