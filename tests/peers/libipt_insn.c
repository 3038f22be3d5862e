/* Prints the address of each instruction that libipt finds, and a line for each error. */
#include <inttypes.h>
#include <stdio.h>

#include "libipt_common.h"

/* Returns the error that ends the run. */
static int print_run(struct pt_insn_decoder *decoder, int status)
{
	while (status >= 0) {
		if (status & pts_event_pending) {
			struct pt_event event;
			status = pt_insn_event(decoder, &event, sizeof(event));
			continue;
		}
		struct pt_insn instruction = {0};
		status = pt_insn_next(decoder, &instruction, sizeof(instruction));
		/* An instruction can come together with an error about what follows it. */
		if (instruction.iclass != ptic_error)
			printf("%" PRIx64 "\n", instruction.ip);
	}
	return status;
}

int main(int argc, char **argv)
{
	struct peer_input input;
	peer_open(&input, argc, argv);

	struct pt_insn_decoder *decoder = pt_insn_alloc_decoder(&input.config);
	if (pt_insn_set_image(decoder, input.image) < 0)
		peer_fail("the decoder");

	int status;
	while ((status = print_run(decoder, pt_insn_sync_forward(decoder))) != -pte_eos)
		printf("error: %s\n", pt_errstr(pt_errcode(status)));

	pt_insn_free_decoder(decoder);
	peer_close(&input);
	return 0;
}
