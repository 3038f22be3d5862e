/* Lists the packets of Intel PT, in the words of `perf report -D`. */
#pragma once

#include <stdio.h>

#include "base/pager.h"
#include "protocol/pt/packet.h"

/* Starts at the first PSB, as a ring buffer or a sample can begin in the middle of a packet. */
void pt_dump(struct pager *pager, struct bytes trace, FILE *out);

/* One packet's name and fields, and the end of the line. */
void pt_dump_packet(const struct pt_packet *packet, FILE *out);
