/* What `annotate` has counted, as a listing of source and disassembly, and as JSON. */
#pragma once

#include "analysis/profile/annotation.h"
#include "output/json.h"

/* To standard output. */
MUST_CHECK struct hwt_error *listing_print(struct annotation *annotation,
					   const struct session *session);

/* Only a lack of the disassembler is an error. A lack of memory gives NULL in `*json`. */
MUST_CHECK struct hwt_error *listing_json(struct annotation *annotation,
					  const struct session *session, json_t **json);
