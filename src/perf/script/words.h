/* perf's words for a branch's flags and for the payload of an event. */
#pragma once

#include "base/text.h"
#include "perf/sample.h"

/* The flags field, with the spaces around it. */
void put_flags(struct text *text, uint32_t flags);

/* The synth field. */
void put_payload(struct text *text, const struct sample *sample, const struct recording *recording);

/* The same for a sample that `inject` wrote. */
void put_recorded_payload(struct text *text, const struct record *record,
			  const struct recording *recording);
