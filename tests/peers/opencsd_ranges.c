/* Lists the ranges that OpenCSD finds: the start, the end and the count of instructions. */
#include <inttypes.h>
#include <stdio.h>

#include "opencsd_common.h"

static ocsd_datapath_resp_t list(const void *context, ocsd_trc_index_t index, uint8_t id,
				 const ocsd_generic_trace_elem *element)
{
	(void)context;
	(void)index;
	(void)id;
	if (element->elem_type == OCSD_GEN_TRC_ELEM_INSTR_RANGE)
		printf("%#" PRIx64 " %#" PRIx64 " %" PRIu32 "\n", element->st_addr,
		       element->en_addr, element->num_instr_range);
	return OCSD_RESP_CONT;
}

int main(int argc, char **argv)
{
	peer_decode(argc, argv, list, NULL);
	return 0;
}
