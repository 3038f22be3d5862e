/* Makes up perf's name for an event, such as "cycles:u", for a file that does not name it. */
#pragma once

#include <linux/perf_event.h>

struct event_name {
	char text[64];
};

struct event_name event_name_of(const struct perf_event_attr *attr);
