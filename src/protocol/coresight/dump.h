/* Lists the packets of CoreSight, one fragment at a time, for `dump`. See struct dump_ops. */
#pragma once

#include <stdio.h>

#include "protocol/coresight/packet.h"

/* One packet's name and fields, and the end of the line. */
void etm4_dump_packet(const struct etm_parser *parser, const struct etm_packet *packet, FILE *out);

MUST_CHECK struct hwt_error *etm_dump_open(const struct recording *recording, void **state);

/* Lists the fragments within one of the recording's buffers. */
MUST_CHECK struct hwt_error *etm_dump_buffer(const struct recording *recording, void *state,
					     struct bytes buffer, FILE *out);

/* Says what trace is in no fragment, if any. */
void etm_dump_warnings(void *state, FILE *out);

void etm_dump_close(void *state);
