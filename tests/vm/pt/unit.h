/*
 * One CPU's trace unit, after the chapter on Intel PT in Intel's manual. It is told where control
 * goes, and writes packets to the guest's memory as its registers ask.
 *
 * It shares nothing with the encoder of `record --emulate`, which writes only what every decoder
 * reads alike, for user code, in pieces that begin with a PSB. This has the hardware's habits.
 */
#pragma once

#include <stdbool.h>

#include "module/registers.h"

enum branch {
	NO_BRANCH,
	BRANCH_CONDITIONAL,
	BRANCH_JUMP,
	BRANCH_CALL,
	BRANCH_INDIRECT_JUMP,
	BRANCH_INDIRECT_CALL,
	BRANCH_RETURN,
	BRANCH_FAR,
	/* INT3 and its kin. */
	BRANCH_TRAP,
	/* No branch, but it has a packet. */
	BRANCH_LOAD_CR3,
};

enum {
	RETURN_STACK_SIZE = 64
};

struct unit {
	unsigned cpu;
	struct registers *registers;
	/* Where the guest's physical address 0 is. */
	uint8_t *memory;

	/* The manual's TriggerEn and PacketEn. */
	bool triggered, tracing;
	/* IA32_RTIT_CTL as it was when tracing was enabled. */
	uint64_t control;
	/* The bits of the TNT under way, after a 1. */
	unsigned bits;
	uint64_t last_ip;
	bool is_64_bit;
	/* The TSC at the latest packet of each kind. */
	uint64_t mtc_time, cyc_time;

	uint64_t returns[RETURN_STACK_SIZE];
	unsigned return_top, return_count;
};

/* The instruction that ends at `after` has run. */
void unit_branch(struct unit *unit, enum branch branch, uint64_t after, uint64_t to);

/* An interrupt or an exception came before the instruction at `from`. */
void unit_interrupt(struct unit *unit, uint64_t from, uint64_t to);

/* A block begins. Here the unit notices what the driver has written, and puts its PSBs. */
void unit_reach(struct unit *unit, uint64_t address);

static inline bool unit_is_idle(const struct unit *unit)
{
	return !unit->triggered && !(unit->registers->control & 1);
}
