/* What BOLT, llvm-profgen and AutoFDO want of a profile, and by which addresses. */
#include "output/export/profile/writers.h"

#include "output/export/profile/addresses.h"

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

static bool add_list(const struct addressing *addressing, const profile_counts_t *list,
		     profile_counts_t *translated)
{
	vector_for_each(item, list) {
		struct profile_count count = *item;
		if (translate(addressing, &count) && !vector_push(translated, count))
			return false;
	}
	return true;
}

static bool add_branches(const struct addressing *addressing, const struct profile *profile,
			 struct address_counts *counts)
{
	profile_counts_t *branches = &counts->lists[ADDRESS_BRANCHES];

	return add_list(addressing, &profile->lists[PROFILE_JUMPS], branches) &&
	       add_list(addressing, &profile->lists[PROFILE_RETURNS], branches);
}

/* BOLT learns that a call's block went on to the next from a range marked as returned to. */
static bool add_landings(const struct binary_file *binary, const profile_counts_t *returns,
			 profile_counts_t *landings)
{
	uint64_t to;

	vector_for_each(count, returns)
		if (binary_file_address_of(binary, count->to, &to) &&
		    !vector_push(landings, (struct profile_count){to, to, count->count}))
			return false;
	return true;
}

/* Consumes the counts, which are not whole if memory ran out. */
static struct hwt_error *write_counts(struct address_counts *counts, bool is_whole,
				      enum address_format format, struct text *out)
{
	address_counts_settle(counts);
	address_counts_write(counts, format, out);
	address_counts_free(counts);
	return is_whole ? NULL : error_no_memory();
}

struct hwt_error *profile_write_bolt(const struct profile *profile,
				     const struct binary_file *binary, struct text *out)
{
	const struct addressing inside = {.binary = binary};
	const struct addressing anywhere = {binary, .takes_entries = true, .takes_exits = true};
	struct address_counts counts = {0};
	profile_counts_t *ranges = &counts.lists[ADDRESS_RANGES];

	bool is_whole = add_branches(&anywhere, profile, &counts) &&
			add_list(&inside, &profile->lists[PROFILE_RANGES], ranges) &&
			add_list(&inside, &profile->lists[PROFILE_FALLS], ranges) &&
			add_landings(binary, &profile->lists[PROFILE_RETURNS],
				     &counts.lists[ADDRESS_LANDINGS]);
	return write_counts(&counts, is_whole, ADDRESSES_FOR_BOLT, out);
}

static struct hwt_error *write_sections(const struct addressing *addressing,
					const struct profile *profile, enum address_format format,
					struct text *out)
{
	struct address_counts counts = {0};

	bool is_whole = add_branches(addressing, profile, &counts) &&
			add_list(addressing, &profile->lists[PROFILE_RANGES],
				 &counts.lists[ADDRESS_RANGES]);
	return write_counts(&counts, is_whole, format, out);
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
	return write_sections(&addressing, profile, ADDRESSES_FOR_LLVM, out);
}

struct hwt_error *profile_write_autofdo(const struct profile *profile,
					const struct binary_file *binary, struct text *out)
{
	const struct addressing addressing = {binary, .base = binary_file_first_segment(binary, 0)};
	return write_sections(&addressing, profile, ADDRESSES_FOR_AUTOFDO, out);
}
