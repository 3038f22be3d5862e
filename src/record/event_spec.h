/*
 * Parses the argument of -e, as in intel_pt/cyc,psb_period=2/u, into a protocol, terms and
 * modifiers. It checks only the syntax. Whether a term exists is for the hardware's or the
 * emulator's plan to say, and each looks terms up with event_spec_term().
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"
#include "base/memory.h"
#include "base/vector.h"

struct event_term {
	/* `config` and its like are terms too. */
	const char *name;
	/* 1 if none was given. */
	uint64_t value;
};

/* A zeroed one is empty. */
struct event_spec {
	/* The one whose PMU is named. */
	const struct protocol *protocol;
	/* In the order given. */
	VECTOR(struct event_term) terms;
	/* What follows '@', and `name=`. NULL if not given. */
	const char *sink, *name;
	/* The levels to trace: all of them if no modifier names one. */
	bool user, kernel, hypervisor;
	/* Whether a modifier chose the levels. */
	bool has_levels;
	/* The modifiers H and G. */
	bool host, guest;
	struct arena strings;
};

/* Refuses lists, groups and events that are no trace. `spec` needs freeing even if this fails. */
MUST_CHECK struct hwt_error *event_spec_parse(const char *text, struct event_spec *spec);

/* The last term of that name, or NULL. */
const struct event_term *event_spec_term(const struct event_spec *spec, const char *name);

void event_spec_free(struct event_spec *spec);
