/* Tells the branches of A64, A32 and T32 from all other instructions. */
#pragma once

#include "arch/instruction.h"

/*
 * False if `code` is too short. Calls in a row share `it_remaining`, which starts at 0: it counts
 * the instructions that a Thumb IT has yet to make conditional.
 *
 * The kinds are PLAIN, JUMP, CALL, INDIRECT_JUMP, INDIRECT_CALL, RETURN, INTERRUPT_RETURN, WAYPOINT
 * and WAIT. SVC and its kin are plain, as the trace tells of them by an exception.
 */
bool arm_decode(struct bytes code, uint64_t address, enum isa isa, uint8_t *it_remaining,
		struct instruction *instruction);

/* How many instructions of A64 in a row are plain at a glance, up to `most`. More may follow. */
size_t a64_count_plain(struct bytes code, size_t most);

/* The size of an SVC instruction in this set, and whether `code` begins with one. */
static inline unsigned arm_svc_size(enum isa isa)
{
	return isa == ISA_T32 ? 2 : 4;
}

bool arm_is_svc(struct bytes code, enum isa isa);
