#include "unit.h"

#include <stddef.h>

#include "qemu.h"

enum {
	CONTROL_ENABLE = 1 << 0,
	CONTROL_CYC = 1 << 1,
	CONTROL_KERNEL = 1 << 2,
	CONTROL_USER = 1 << 3,
	CONTROL_TOPA = 1 << 8,
	CONTROL_MTC = 1 << 9,
	CONTROL_TSC = 1 << 10,
	CONTROL_NO_RETURN_COMPRESSION = 1 << 11,
	CONTROL_BRANCHES = 1 << 13,
	/* These fields have four bits. */
	SHIFT_MTC_PERIOD = 14,
	SHIFT_CYC_THRESHOLD = 19,
	SHIFT_PSB_PERIOD = 24,
	SHIFT_RANGE_USES = 32,

	RANGE_FILTERS = 1,
	RANGE_STOPS = 2,

	STATUS_STOPPED = 1 << 5,
	SHIFT_BYTE_COUNT = 32,

	TOPA_END = 1 << 0,
	TOPA_INTERRUPT = 1 << 2,
	TOPA_STOP = 1 << 4,
	SHIFT_TOPA_SIZE = 6,
	PAGE = 4096,
};

enum {
	TIP = 0x0d,
	TIP_PGE = 0x11,
	TIP_PGD = 0x01,
	FUP = 0x1d,
	TSC = 0x19,
	MTC = 0x59,
	MODE = 0x99,
	TMA = 0x7302,
	CBR = 0x0302,
	PIP = 0x4302,
	PSB_PART = 0x8202,
	PSBEND = 0x2302,
	TRACE_STOP = 0x8302,

	NO_BITS = 1,
	FULL_TNT = 1 << 6,
	SMALLEST_PSB_PERIOD = 2048,
	/* After a longer silence the CPU counts as having slept, and tells the whole time. */
	MOST_MTC_PERIODS = 128,
	LONGEST_SILENCE = 1 << 20,
};

static unsigned field(const struct unit *unit, unsigned shift)
{
	return unit->control >> shift & 0xf;
}

static void put_in_range(struct unit *unit, uint8_t byte)
{
	struct registers *registers = unit->registers;
	uint64_t offset = registers->output_mask >> 32, mask = (uint32_t)registers->output_mask;

	unit->memory[registers->output_base + offset] = byte;
	registers->output_mask = ((offset + 1) & mask) << 32 | mask;
}

static void put_by_table(struct unit *unit, uint8_t byte)
{
	struct registers *registers = unit->registers;
	const uint64_t *table = (const uint64_t *)(unit->memory + registers->output_base);
	uint64_t offset = registers->output_mask >> 32;
	uint64_t index = (uint32_t)registers->output_mask >> 7, entry = table[index];

	unit->memory[entry / PAGE * PAGE + offset++] = byte;
	if (offset == (uint64_t)PAGE << (entry >> SHIFT_TOPA_SIZE & 0xf)) {
		if (entry & TOPA_INTERRUPT) {
			registers->interrupting = true;
			qemu_send_nmi(unit->cpu);
		}
		if (entry & TOPA_STOP) {
			registers->status |= STATUS_STOPPED;
		} else {
			offset = 0;
			if (table[++index] & TOPA_END) {
				registers->output_base = table[index] / PAGE * PAGE;
				index = 0;
			}
		}
	}
	registers->output_mask = offset << 32 | index << 7 | 0x7f;
}

/* A full buffer can cut a packet short. */
static void put(struct unit *unit, uint64_t value, unsigned size)
{
	for (; size && !(unit->registers->status & STATUS_STOPPED); size--, value >>= 8) {
		unit->registers->status += UINT64_C(1) << SHIFT_BYTE_COUNT;
		(unit->control & CONTROL_TOPA ? put_by_table : put_in_range)(unit, value);
	}
}

static void flush_bits(struct unit *unit)
{
	if (unit->bits != NO_BITS)
		put(unit, unit->bits << 1, 1);
	unit->bits = NO_BITS;
}

/* The core runs at the TSC's rate. */
static void put_cycles(struct unit *unit, uint64_t now)
{
	unsigned threshold = (1U << field(unit, SHIFT_CYC_THRESHOLD)) / 2;
	if (!(unit->control & CONTROL_CYC) || now <= unit->cyc_time ||
	    now - unit->cyc_time < threshold)
		return;

	uint64_t cycles = now - unit->cyc_time;
	put(unit, (cycles & 0x1f) << 3 | (cycles > 0x1f) << 2 | 3, 1);
	for (cycles >>= 5; cycles; cycles >>= 7)
		put(unit, (cycles & 0x7f) << 1 | (cycles > 0x7f), 1);
	unit->cyc_time = now;
}

static void put_whole_time(struct unit *unit, uint64_t now)
{
	put_cycles(unit, now);
	if (unit->control & CONTROL_TSC)
		put(unit, now << 8 | TSC, 8);
	if (unit->control & CONTROL_TSC && unit->control & CONTROL_MTC)
		put(unit,
		    (now % TSC_A_CRYSTAL_TICK) << 40 | (now / TSC_A_CRYSTAL_TICK & 0xffff) << 16 |
			    TMA,
		    7);
	put(unit, BUS_RATIO << 16 | CBR, 4);
	unit->mtc_time = now;
}

/* Of the MTCs that have fallen due, all but the latest are dropped, as hardware may do. */
static void put_due_mtc(struct unit *unit, uint64_t now)
{
	uint64_t interval = (uint64_t)TSC_A_CRYSTAL_TICK << field(unit, SHIFT_MTC_PERIOD);
	uint64_t period = now / interval, missed = period - unit->mtc_time / interval;
	bool has_mtc = unit->control & CONTROL_MTC;

	if (has_mtc ? missed >= MOST_MTC_PERIODS : now - unit->mtc_time >= LONGEST_SILENCE) {
		flush_bits(unit);
		put_whole_time(unit, now);
		return;
	}
	if (has_mtc && missed) {
		flush_bits(unit);
		put_cycles(unit, period * interval);
		put(unit, (period & 0xff) << 8 | MTC, 2);
	}
	unit->mtc_time = now;
}

/* Comes before each packet about the flow. */
static void put_timing(struct unit *unit)
{
	uint64_t now = qemu_tsc();

	flush_bits(unit);
	put_due_mtc(unit, now);
	put_cycles(unit, now);
}

static void put_bit(struct unit *unit, bool bit)
{
	uint64_t now = qemu_tsc();

	put_due_mtc(unit, now);
	if (unit->bits == NO_BITS)
		put_cycles(unit, now);
	unit->bits = unit->bits << 1 | bit;
	if (unit->bits >= FULL_TNT)
		flush_bits(unit);
}

static void put_ip(struct unit *unit, uint8_t header, uint64_t ip)
{
	uint64_t changed = ip ^ unit->last_ip;
	unsigned form = changed >> 32 || !unit->last_ip ? 3 : changed >> 16 ? 2 : 1;

	put(unit, form << 5 | header, 1);
	put(unit, ip, 2 * form);
	unit->last_ip = ip;
}

static bool is_kernel(uint64_t address)
{
	return address >> 63;
}

static bool runs_64_bit(const struct unit *unit, uint64_t address)
{
	return address >> 32 || qemu_register(unit->cpu, REGISTER_CS) != USER_32_BIT_CS;
}

static void put_mode(struct unit *unit, uint64_t address)
{
	unit->is_64_bit = runs_64_bit(unit, address);
	put(unit, (unit->is_64_bit ? 1 : 2) << 8 | MODE, 2);
}

static void put_cr3(struct unit *unit)
{
	if (unit->control & CONTROL_KERNEL)
		put(unit, qemu_register(unit->cpu, REGISTER_CR3) >> 5 << 17 | PIP, 8);
}

static void put_psb(struct unit *unit, uint64_t address)
{
	flush_bits(unit);
	unit->registers->status = (uint32_t)unit->registers->status;
	unit->last_ip = unit->return_count = 0;

	for (int i = 0; i < 8; i++)
		put(unit, PSB_PART, 2);
	put_whole_time(unit, qemu_tsc());
	if (unit->tracing) {
		put_cr3(unit);
		put_mode(unit, address);
		put_ip(unit, FUP, address);
	}
	put(unit, PSBEND, 2);
}

/* The manual's ContextEn. */
static bool is_in_context(const struct unit *unit, uint64_t address)
{
	return unit->control & (is_kernel(address) ? CONTROL_KERNEL : CONTROL_USER);
}

/* `otherwise` is the answer when no range has that use. */
static bool is_in_range(const struct unit *unit, unsigned use, uint64_t address, bool otherwise)
{
	for (unsigned i = 0; i < ADDRESS_RANGES; i++) {
		const uint64_t *ends = unit->registers->ranges[i];
		if (field(unit, SHIFT_RANGE_USES + 4 * i) != use)
			continue;
		if (address >= ends[0] && address <= ends[1])
			return true;
		otherwise = false;
	}
	return otherwise;
}

static bool is_stop(const struct unit *unit, uint64_t address)
{
	return is_in_context(unit, address) && is_in_range(unit, RANGE_STOPS, address, false);
}

static bool is_traced(const struct unit *unit, uint64_t address)
{
	return unit->control & CONTROL_BRANCHES && is_in_context(unit, address) &&
	       is_in_range(unit, RANGE_FILTERS, address, true) && !is_stop(unit, address);
}

/* Tells where control went, by the TIP that fits. An interrupt has a `from`. */
static void transfer(struct unit *unit, const uint64_t *from, uint64_t to)
{
	bool was_tracing = unit->tracing;

	unit->tracing = is_traced(unit, to);
	if (was_tracing || unit->tracing)
		put_timing(unit);
	if (was_tracing && from)
		put_ip(unit, FUP, *from);

	if (unit->tracing) {
		if (!was_tracing || unit->is_64_bit != runs_64_bit(unit, to))
			put_mode(unit, to);
		put_ip(unit, was_tracing ? TIP : TIP_PGE, to);
	} else if (was_tracing) {
		unit->return_count = 0;
		if (is_in_context(unit, to))
			put_ip(unit, TIP_PGD, to);
		else
			put(unit, TIP_PGD, 1);
	}
	if (is_stop(unit, to)) {
		put(unit, TRACE_STOP, 2);
		unit->registers->status |= STATUS_STOPPED;
	}
}

static void push_return(struct unit *unit, uint64_t address)
{
	unit->returns[++unit->return_top % RETURN_STACK_SIZE] = address;
	unit->return_count += unit->return_count < RETURN_STACK_SIZE;
}

/* Whether the return can be compressed. It pops either way. */
static bool pop_return(struct unit *unit, uint64_t to)
{
	if (!unit->return_count)
		return false;
	unit->return_count--;
	return unit->returns[unit->return_top-- % RETURN_STACK_SIZE] == to &&
	       !(unit->control & CONTROL_NO_RETURN_COMPRESSION);
}

void unit_branch(struct unit *unit, enum branch branch, uint64_t after, uint64_t to)
{
	if (!unit->triggered)
		return;
	if (branch == BRANCH_LOAD_CR3) {
		if (unit->control & CONTROL_KERNEL) {
			put_timing(unit);
			put_cr3(unit);
		}
		return;
	}
	/* Only a branch that is taken meets the filters. */
	if (branch == BRANCH_CONDITIONAL && to == after) {
		if (unit->tracing)
			put_bit(unit, false);
		return;
	}
	if (!unit->tracing || !is_traced(unit, to)) {
		transfer(unit, NULL, to);
		return;
	}

	if (branch == BRANCH_INDIRECT_CALL || (branch == BRANCH_CALL && to != after))
		push_return(unit, after);
	if (branch == BRANCH_CONDITIONAL || (branch == BRANCH_RETURN && pop_return(unit, to)))
		put_bit(unit, true);
	else if (branch != BRANCH_JUMP && branch != BRANCH_CALL)
		transfer(unit, NULL, to);
}

void unit_interrupt(struct unit *unit, uint64_t from, uint64_t to)
{
	if (unit->triggered)
		transfer(unit, &from, to);
}

/* Only a count of 0 makes a PSB due at once, so a thread that is switched in usually gets none. */
static void enable(struct unit *unit, uint64_t address)
{
	*unit = (struct unit){
		.cpu = unit->cpu,
		.registers = unit->registers,
		.memory = unit->memory,
		.triggered = true,
		.control = unit->registers->control,
		.bits = NO_BITS,
		.cyc_time = qemu_tsc(),
	};
	if (unit->registers->status >> SHIFT_BYTE_COUNT)
		put_whole_time(unit, qemu_tsc());
	else
		put_psb(unit, address);
	transfer(unit, NULL, address);
}

static void disable(struct unit *unit, uint64_t address)
{
	if (unit->tracing) {
		put_timing(unit);
		put_ip(unit, FUP, address);
		put(unit, TIP_PGD, 1);
	}
	unit->triggered = false;
}

void unit_reach(struct unit *unit, uint64_t address)
{
	const struct registers *registers = unit->registers;
	bool enabled = registers->control & CONTROL_ENABLE && !(registers->status & STATUS_STOPPED);
	uint64_t psb_period = (uint64_t)SMALLEST_PSB_PERIOD << field(unit, SHIFT_PSB_PERIOD);

	if (enabled && !unit->triggered)
		enable(unit, address);
	else if (!enabled && unit->triggered)
		disable(unit, address);
	else if (enabled && registers->status >> SHIFT_BYTE_COUNT >= psb_period)
		put_psb(unit, address);
}
