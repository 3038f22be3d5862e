/*
 * The text that BOLT, llvm-profgen and AutoFDO take in place of a perf.data. Each pair of addresses
 * comes once and in order, so the sum of the texts of some parts is the text of the whole.
 */
#pragma once

#include "analysis/profile/profile.h"
#include "base/error.h"
#include "base/reader.h"
#include "base/text.h"

enum address_format {
	ADDRESSES_FOR_BOLT,
	ADDRESSES_FOR_LLVM,
	ADDRESSES_FOR_AUTOFDO,
};

enum address_list {
	ADDRESS_BRANCHES,
	ADDRESS_RANGES,
	/* Where returns led. Only BOLT takes them. */
	ADDRESS_LANDINGS,
	ADDRESS_LISTS,
};

/* In a tool's own addresses. A zeroed one is empty. */
struct address_counts {
	profile_counts_t lists[ADDRESS_LISTS];
};

void address_counts_settle(struct address_counts *counts);

/* Both are settled. False when memory runs out. */
MUST_CHECK bool address_counts_add(struct address_counts *sum, const struct address_counts *more);

void address_counts_write(const struct address_counts *counts, enum address_format format,
			  struct text *out);

/* By its first line. */
bool is_address_text(struct bytes text);

/* Fills empty counts and settles them. They need freeing even if this fails. */
MUST_CHECK struct hwt_error *address_counts_read(struct bytes text, enum address_format *format,
						 struct address_counts *counts);

void address_counts_free(struct address_counts *counts);
