/* Gathers a PEBS record from the blocks of items that BBP and BIP packets carry. */
#pragma once

#include "flow/flow.h"
#include "protocol/pt/packet.h"

struct pt_pebs {
	uint8_t block_type;
	/* A bit for each of `values` that the record has. */
	uint8_t present;
	uint64_t values[OTHER_DETAILS];
};

/* Takes a BBP, a BIP or a BEP. `in_record` is false for a record's first packet. */
void pt_pebs_take(struct pt_pebs *pebs, const struct pt_packet *packet, bool in_record);
