/* The text that BOLT, llvm-profgen and AutoFDO take in place of a perf.data. */
#include "output/profile/writers.h"

#include <inttypes.h>

enum {
	/* llvm-profgen rounds its base down to this, whatever the machine's pages are. */
	LLVM_PAGE_SIZE = 0x1000,
	/* Its address for all code outside the binary. */
	LLVM_OUTSIDE = 1,
};

/* How a tool wants places written. */
struct addressing {
	const struct binary_file *binary;
	/* Is taken off every address. */
	uint64_t base;
	/* Whether it takes branches that come from outside or lead there, and by which address. */
	bool takes_entries, takes_exits;
	uint64_t outside;
};

static bool place(const struct addressing *addressing, bool can_be_outside, uint64_t *offset)
{
	uint64_t address = addressing->outside;
	bool inside = binary_file_address_of(addressing->binary, *offset, &address);

	*offset = address - addressing->base;
	return inside || can_be_outside;
}

/* Turns offsets into the tool's addresses. False if it has no use for the count. */
static bool translate(const struct addressing *addressing, struct profile_count *count)
{
	return place(addressing, addressing->takes_entries, &count->from) &&
	       place(addressing, addressing->takes_exits, &count->to);
}

static void write_bolt_list(const struct addressing *addressing, const profile_counts_t *counts,
			    char type, struct text *out)
{
	vector_for_each(item, counts) {
		struct profile_count count = *item;
		/* The last number of a branch is its mispredictions, which no trace tells. */
		if (translate(addressing, &count))
			text_printf(out, "%c %" PRIx64 " %" PRIx64 " %" PRIu64 "%s\n", type,
				    count.from, count.to, count.count, type == 'B' ? " 0" : "");
	}
}

/* BOLT learns that a call's block went on to the next from a range that is marked as returned to.
 */
static void write_bolt_landings(const struct binary_file *binary, const profile_counts_t *returns,
				struct text *out)
{
	uint64_t to;

	vector_for_each(count, returns)
		if (binary_file_address_of(binary, count->to, &to))
			text_printf(out, "f %" PRIx64 " %" PRIx64 " %" PRIu64 "\n", to, to,
				    count->count);
}

struct hwt_error *profile_write_bolt(const struct profile *profile,
				     const struct binary_file *binary, struct text *out)
{
	const struct addressing inside = {.binary = binary};
	const struct addressing anywhere = {binary, .takes_entries = true, .takes_exits = true};

	write_bolt_list(&anywhere, &profile->lists[PROFILE_JUMPS], 'B', out);
	write_bolt_list(&anywhere, &profile->lists[PROFILE_RETURNS], 'B', out);
	write_bolt_list(&inside, &profile->lists[PROFILE_RANGES], 'F', out);
	write_bolt_list(&inside, &profile->lists[PROFILE_FALLS], 'F', out);
	write_bolt_landings(binary, &profile->lists[PROFILE_RETURNS], out);
	return NULL;
}

/* The lists from `first` to `last` as one section: the number of its lines, and then those. */
static void write_section(const struct addressing *addressing, const struct profile *profile,
			  enum profile_list first, enum profile_list last, struct text *out)
{
	const char *between = first == PROFILE_RANGES ? "-" : "->";
	struct text lines = {0};
	size_t line_count = 0;

	for (enum profile_list list = first; list <= last; list++) {
		vector_for_each(item, &profile->lists[list]) {
			struct profile_count count = *item;
			if (!translate(addressing, &count))
				continue;
			text_printf(&lines, "%" PRIx64 "%s%" PRIx64 ":%" PRIu64 "\n", count.from,
				    between, count.to, count.count);
			line_count++;
		}
	}
	text_printf(out, "%zu\n", line_count);
	if (lines.size)
		text_append(out, lines.data, lines.size);
	out->failed |= lines.failed;
	text_free(&lines);
}

struct hwt_error *profile_write_llvm(const struct profile *profile,
				     const struct binary_file *binary, struct text *out)
{
	const struct addressing addressing = {
		.binary = binary,
		.base = binary_file_first_segment(binary, PF_X) & -(uint64_t)LLVM_PAGE_SIZE,
		.takes_entries = true,
		.outside = LLVM_OUTSIDE,
	};

	write_section(&addressing, profile, PROFILE_RANGES, PROFILE_RANGES, out);
	write_section(&addressing, profile, PROFILE_JUMPS, PROFILE_RETURNS, out);
	return NULL;
}

struct hwt_error *profile_write_autofdo(const struct profile *profile,
					const struct binary_file *binary, struct text *out)
{
	const struct addressing addressing = {binary, .base = binary_file_first_segment(binary, 0)};

	write_section(&addressing, profile, PROFILE_RANGES, PROFILE_RANGES, out);
	/* Single addresses are for profiles without ranges. */
	text_puts(out, "0\n");
	write_section(&addressing, profile, PROFILE_JUMPS, PROFILE_RETURNS, out);
	return NULL;
}
