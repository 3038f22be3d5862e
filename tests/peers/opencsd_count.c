/* Counts instructions with OpenCSD, and prints the count as JSON. */
#include <inttypes.h>
#include <stdio.h>

#include "opencsd_common.h"

static ocsd_datapath_resp_t count(const void *context, ocsd_trc_index_t index, uint8_t id,
				  const ocsd_generic_trace_elem *element)
{
	(void)index;
	(void)id;
	if (element->elem_type == OCSD_GEN_TRC_ELEM_INSTR_RANGE)
		*(uint64_t *)context += element->num_instr_range;
	return OCSD_RESP_CONT;
}

int main(int argc, char **argv)
{
	uint64_t instructions = 0;

	peer_decode(argc, argv, count, &instructions);
	printf("{\"instructions\": %" PRIu64 "}\n", instructions);
	return 0;
}
