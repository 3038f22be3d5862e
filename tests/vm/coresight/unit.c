#include "unit.h"

#include <string.h>

enum {
	TRACE_INFO = 0x01,
	TIMESTAMP = 0x02,
	TRACE_ON = 0x04,
	EXCEPTION = 0x06,
	EXCEPTION_RETURN = 0x07,
	CYCLE_COUNT = 0x0e,
	ADDRESS_WITH_CONTEXT = 0x85,
	ADDRESS_MATCH = 0x90,
	SHORT_ADDRESS = 0x95,
	ADDRESS_32 = 0x9a,
	ADDRESS_64 = 0x9d,

	MOST_ATOMS = 24,
	BRANCHES_A_STAMP = 64,
};

static bool has(const struct unit *unit, uint32_t feature)
{
	return unit->registers[TRCCONFIGR] & feature;
}

static bool is_ete(const struct unit *unit)
{
	return (unit->registers[TRCDEVARCH] >> 12 & 0xf) == 5;
}

static bool is_kernel(uint64_t address)
{
	return address >> 63;
}

/* The low `size` bytes of a value. */
static void put(struct unit *unit, uint64_t value, unsigned size)
{
	for (; size; size--, value >>= 8) {
		if (unit->buffer->enabled)
			trace_buffer_put(unit->buffer, unit->etr->ram, value);
		else
			etr_put(unit->etr, unit->registers[TRCTRACEIDR], value);
		unit->bytes_to_sync -= !!unit->bytes_to_sync;
	}
}

/* Seven bits a byte, for as long as `needed` has any left. */
static void put_field(struct unit *unit, uint64_t value, uint64_t needed)
{
	for (; needed >> 7; needed >>= 7, value >>= 7)
		put(unit, value | 0x80, 1);
	put(unit, value & 0x7f, 1);
}

static void flush_atoms(struct unit *unit)
{
	unsigned count = unit->atom_count;

	if (count > 3)
		put(unit, (unit->atoms >> (count - 1) ? 0xc0 : 0xe0) + count - 4, 1);
	else if (count)
		put(unit, (count == 1 ? 0xf6 : count == 2 ? 0xd8 : 0xf8) | unit->atoms, 1);
	unit->atoms = unit->atom_count = 0;
}

static void put_atom(struct unit *unit, bool taken)
{
	unit->atoms |= taken << unit->atom_count++;
	if (unit->atom_count >= (unit->atoms + 1 == 1U << unit->atom_count ? MOST_ATOMS : 3))
		flush_atoms(unit);
}

static void put_header(struct unit *unit, uint8_t header)
{
	flush_atoms(unit);
	put(unit, header, 1);
}

static void put_time(struct unit *unit)
{
	unit->branches_to_stamp = BRANCHES_A_STAMP;
	if (!has(unit, CONFIG_TIMESTAMPS))
		return;
	uint64_t now = unit->read_timer();
	put_header(unit, TIMESTAMP);
	put_field(unit, now, now ^ unit->time);
	unit->time = now;
}

/* An instruction takes a cycle. */
static void count_cycles(struct unit *unit, const struct block *block)
{
	uint32_t threshold = unit->registers[TRCCCCTLR];

	if (!has(unit, CONFIG_CYCLE_COUNTS))
		return;
	unit->cycles += (block->end - block->start) / 4;
	if (unit->cycles < threshold || block->ending < ENDS_IN_BARRIER)
		return;
	put_header(unit, CYCLE_COUNT);
	put_field(unit, unit->cycles - threshold, unit->cycles - threshold);
	unit->cycles = 0;
}

static void remember(struct unit *unit, uint64_t address)
{
	memmove(unit->addresses + 1, unit->addresses, 2 * sizeof(address));
	unit->addresses[0] = address;
}

static void put_long_address(struct unit *unit, uint8_t header, uint64_t address, unsigned size)
{
	put_header(unit, header);
	put(unit, address >> 2 & 0x7f, 1);
	put(unit, address >> 9 & 0x7f, 1);
	put(unit, address >> 16, size - 2);
}

static void put_address(struct unit *unit, uint64_t address)
{
	uint64_t changed = address ^ unit->addresses[0];
	unsigned match = 0;

	while (match < 3 && unit->addresses[match] != address)
		match++;
	if (match < 3) {
		put_header(unit, ADDRESS_MATCH + match);
	} else if (changed >> 32) {
		put_long_address(unit, ADDRESS_64, address, 8);
	} else if (changed >> 17) {
		put_long_address(unit, ADDRESS_32, address, 4);
	} else {
		put_header(unit, SHORT_ADDRESS);
		put(unit, (address >> 2 & 0x7f) | (changed >> 9 ? 0x80 : 0), 1);
		put(unit, address >> 9, changed >> 9 ? 1 : 0);
	}
	remember(unit, address);
}

static void put_place(struct unit *unit, uint64_t address)
{
	const uint8_t non_secure_aarch64 = 0x30, has_context_id = 0x80;
	bool with_id = has(unit, CONFIG_CONTEXT_ID);

	put_long_address(unit, ADDRESS_WITH_CONTEXT, address, 8);
	put(unit, is_kernel(address) | non_secure_aarch64 | (with_id ? has_context_id : 0), 1);
	put(unit, unit->thread, with_id ? 4 : 0);
	remember(unit, address);
	unit->told_thread = unit->thread;
	put_time(unit);
}

static void put_sync(struct unit *unit)
{
	put_header(unit, 0);
	put(unit, 0, 8);
	put(unit, 0x800000, 3);
	put(unit, TRACE_INFO, 1);
	if (has(unit, CONFIG_CYCLE_COUNTS)) {
		/* There is an INFO section, which says that cycles are counted, and a threshold. */
		put(unit, 0x0109, 2);
		put_field(unit, unit->registers[TRCCCCTLR], unit->registers[TRCCCCTLR]);
	} else {
		put(unit, 0x0001, 2);
	}
	memset(unit->addresses, 0, sizeof(unit->addresses));
	unit->time = unit->return_count = 0;
	unit->bytes_to_sync = 1U << unit->registers[TRCSYNCPR];
}

/* Of the filters, there are exception levels and ranges to include. */
static bool passes(const struct unit *unit, uint64_t address)
{
	const uint64_t *bounds = (const uint64_t *)&unit->registers[TRCACVR0];
	uint8_t ranges = unit->registers[TRCVIIECTLR];

	if (unit->registers[TRCVICTLR] &
	    (is_kernel(address) ? VIEW_EXCLUDES_KERNEL : VIEW_EXCLUDES_USER))
		return false;
	for (unsigned i = 0; ranges >> i; i++)
		if (ranges >> i & 1 && address >= bounds[2 * i] && address < bounds[2 * i + 1])
			return true;
	return !ranges;
}

/* Turns the trace on or off for the code at an address. */
static void arrive(struct unit *unit, uint64_t address)
{
	bool was_tracing = unit->tracing;

	unit->tracing = passes(unit, address);
	if (was_tracing && !unit->tracing) {
		put_time(unit);
		flush_atoms(unit);
	} else if (!was_tracing && unit->tracing) {
		if (!unit->bytes_to_sync)
			put_sync(unit);
		put_header(unit, TRACE_ON);
		put_place(unit, address);
		unit->return_count = 0;
	}
}

void unit_restart(struct unit *unit)
{
	unit->tracing = false;
	unit->bytes_to_sync = unit->atoms = unit->atom_count = unit->cycles = 0;
}

void unit_switch(struct unit *unit)
{
	flush_atoms(unit);
	unit_restart(unit);
	unit->enabled = unit->registers[TRCPRGCTLR] & 1;
	/* Both idle and stable. */
	unit->registers[TRCSTATR] = unit->enabled ? 0 : 3;
}

/* Whether the return stack predicts the target. It is kept up to date. */
static bool predicts(struct unit *unit, const struct block *block, uint64_t target)
{
	const unsigned depth = sizeof(unit->returns) / sizeof(*unit->returns);

	if (!has(unit, CONFIG_RETURN_STACK) || has(unit, CONFIG_BRANCH_BROADCAST))
		return false;
	if (block->links) {
		memmove(unit->returns + 1, unit->returns, (depth - 1) * sizeof(target));
		unit->returns[0] = block->end;
		unit->return_count += unit->return_count < depth;
		return false;
	}
	if (block->ending != ENDS_IN_INDIRECT_BRANCH || !unit->return_count ||
	    unit->returns[0] != target)
		return false;
	memmove(unit->returns, unit->returns + 1, --unit->return_count * sizeof(target));
	return true;
}

static void put_branch(struct unit *unit, const struct block *block, uint64_t next)
{
	bool taken = block->ending != ENDS_IN_CONDITION || next != block->end;
	bool is_named =
		block->ending >= ENDS_IN_INDIRECT_BRANCH ||
		(taken && block->ending != ENDS_IN_BARRIER && has(unit, CONFIG_BRANCH_BROADCAST));

	put_atom(unit, taken);
	count_cycles(unit, block);
	if (block->ending == ENDS_IN_EXCEPTION_RETURN && !is_ete(unit))
		put_header(unit, EXCEPTION_RETURN);

	bool changes_level = is_kernel(next) != is_kernel(block->start);
	if (changes_level && !passes(unit, next))
		return;
	if (changes_level || (has(unit, CONFIG_CONTEXT_ID) && unit->thread != unit->told_thread)) {
		put_place(unit, next);
		unit->return_count = 0;
		return;
	}
	bool syncs = !unit->bytes_to_sync && passes(unit, next);
	if ((!predicts(unit, block, next) || syncs) && is_named)
		put_address(unit, next);
	if (syncs) {
		put_sync(unit);
		put_place(unit, next);
	} else if (!--unit->branches_to_stamp) {
		put_time(unit);
	}
}

void unit_retire(struct unit *unit, const struct block *block, uint64_t next)
{
	if (unit->tracing && block->ending >= ENDS_IN_BARRIER)
		put_branch(unit, block, next);
	else if (unit->tracing)
		count_cycles(unit, block);
	arrive(unit, next);
}

void unit_take_exception(struct unit *unit, enum exception exception, uint64_t return_address,
			 uint64_t vector)
{
	if (unit->tracing) {
		put_header(unit, EXCEPTION);
		put(unit, exception << 1 | 1, 1);
		put_address(unit, return_address);
		if (passes(unit, vector))
			put_place(unit, vector);
	}
	arrive(unit, vector);
}
