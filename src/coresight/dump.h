/* Lists the packets of CoreSight, a fragment and a source at a time. */
#pragma once

#include <stdio.h>

#include "coresight/streams.h"

struct etm_dump {
	etm_streams_t streams;
	/* Copies of all their fragments, by their place in memory and then by id. */
	VECTOR(struct etm_fragment) fragments;
	/* Room for the largest of them. */
	uint8_t *unframed;
};

/* It needs freeing even if this fails. */
MUST_CHECK struct hwt_error *etm_dump_init(struct etm_dump *dump,
					   const struct recording *recording);

/* Lists the fragments within one of the recording's buffers. */
MUST_CHECK struct hwt_error *etm_dump_buffer(const struct etm_dump *dump, struct bytes buffer,
					     FILE *out);

/* Says what trace is in no fragment, if any. */
void etm_dump_warnings(const struct etm_dump *dump, FILE *out);

void etm_dump_free(struct etm_dump *dump);
