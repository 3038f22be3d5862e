/* Lists the packets in one source's unframed bytes. Offsets count from the first of those. */
#pragma once

#include <stdio.h>

#include "protocol/coresight/packet.h"

/* ETMv4 and ETE. */
void etm4_dump(const struct etm_source *source, struct pager *pager, struct bytes trace, FILE *out);

/* One packet's name and fields, and the end of the line. */
void etm4_dump_packet(const struct etm_parser *parser, const struct etm_packet *packet, FILE *out);

/* ETMv3 and PTM: in OpenCSD's words, and without it in hexadecimal. */
void etm3_dump(const struct etm_source *source, struct pager *pager, struct bytes trace, FILE *out);

/* The start of a packet's line: its offset and its bytes. */
void etm_dump_bytes(size_t offset, struct bytes packet, FILE *out);
