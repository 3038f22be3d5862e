/* An event's attributes as text, in perf's words. */
#pragma once

#include <linux/perf_event.h>
#include <stdio.h>

/* ", NAME = VALUE" for each that is set. `pmu` names the type, or is NULL. */
void attr_text_print(const struct perf_event_attr *attr, const char *pmu, FILE *out);
