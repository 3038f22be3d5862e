/*
 * perf's names for the events that every kernel knows, such as "cycles:u". event_name_of() makes
 * one up for a file that has none, and event_name_parse() reads one that is given to `record`.
 */
#pragma once

#include <linux/perf_event.h>

#include "base/nearest.h"

struct event_name {
	char text[64];
};

struct event_name event_name_of(const struct perf_event_attr *attr);

struct event_code {
	uint32_t type;
	uint64_t config;
};

/* For a name without modifiers. False if it is no hardware, software or cache event. */
bool event_name_parse(const char *name, struct event_code *code);

/* Offers the names of the hardware and software events. */
void event_name_suggest(struct nearest *nearest);
