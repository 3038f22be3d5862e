/*
 * The ways in which some CPUs depart from the manual, by the numbers of Intel's specification
 * updates. Listed here are those whose workaround could misread another CPU's trace. BDM70, SKD010,
 * APL11 and SKL014 leave packets that can mean nothing else, and so are allowed for on every CPU.
 */
#pragma once

#include "protocol/pt/config.h"

enum pt_erratum {
	/* The branch right before a transaction aborts can be given a wrong target. */
	PT_BDM64 = 1 << 0,
	/* An overflow can cut a CYC packet short. */
	PT_SKD007 = 1 << 1,
	/* A VM entry that ends the trace has a FUP, as if it had been interrupted. */
	PT_SKD022 = 1 << 2,
	/* A CYC right before a PSB can be dropped. */
	PT_SKL168 = 1 << 3,
	/* In a guest, a TMA has wrong values and one more byte. */
	PT_SKZ84 = 1 << 4,
	/* An overflow that ends while tracing is off can still have a FUP. */
	PT_APL12 = 1 << 5,
	/* A FUP can have the address after an indirect branch, rather than the branch's own. */
	PT_LATE_FUP = 1 << 6,
};

/* A set of enum pt_erratum. It is empty for a CPU that we do not know. */
unsigned pt_errata_of(const struct pt_config *config);
