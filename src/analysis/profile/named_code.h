/*
 * Tells whether an instruction is the code of a function that a user has named: under its symbol or
 * that of a clone, or in an inlined copy. That includes what was inlined into it. It needs no
 * stack.
 */
#pragma once

#include "analysis/stacks/functions.h"
#include "image/dwarf/inlines.h"

/* Set `name`, as function_is_named() takes it, and zero the rest. */
struct named_code {
	const char *name;
	/* Its owner can use this too. */
	struct inlines inlines;
	/* Those that were asked about, whether or not they match. Each has only a name and an
	 * image. */
	struct functions functions;
	bool out_of_memory;

	/* By the address of a name, and the image. */
	struct table verdicts;
	VECTOR(const struct function *) matches;
};

/* The same for all that have one name in one binary. NULL if it does not match. */
const struct function *named_code_at(struct named_code *named, const struct mapping *mapping,
				     uint64_t address);

/* NULL if any has matched. */
MUST_CHECK struct hwt_error *named_code_check(const struct named_code *named);

void named_code_free(struct named_code *named);
