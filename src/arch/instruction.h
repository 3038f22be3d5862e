/*
 * What a trace decoder needs to know of an instruction: its size, and whether and where it
 * branches. isa_decode() in arch/arch.h fills in a `struct instruction` for any instruction set.
 */
#pragma once

#include "base/reader.h"

enum isa {
	ISA_X86_64,
	ISA_X86_32,
	ISA_X86_16,
	ISA_A64,
	ISA_A32,
	ISA_T32,
	ISA_COUNT
};

enum instruction_kind {
	INSN_PLAIN,
	INSN_JUMP,
	INSN_CALL,
	INSN_INDIRECT_JUMP,
	INSN_INDIRECT_CALL,
	INSN_RETURN,
	/* These can change the mode or the privilege, and leave the CPU's return stack alone. */
	INSN_FAR_JUMP,
	INSN_FAR_CALL,
	INSN_FAR_RETURN,
	INSN_SYSTEM_CALL,
	INSN_SYSTEM_RETURN,
	INSN_INTERRUPT,
	INSN_INTERRUPT_RETURN,
	INSN_VM_ENTRY,
	/* No branch, but under a CR3 filter it can end the trace. */
	INSN_LOAD_CR3,
	/* No branch, but Arm's trace has an atom for it: ISB and TSTART. */
	INSN_WAYPOINT,
	/* WFI, WFE and their kin, which have an atom only in some trace units. */
	INSN_WAIT,
	INSN_KINDS
};

struct instruction {
	enum instruction_kind kind;
	uint8_t size;
	bool conditional;
	/* It goes to the architecture's other instruction set, as Arm's BLX with a label does. */
	bool switches_isa;
	/* INSN_JUMP and INSN_CALL: from the end of the instruction to its target. */
	int32_t displacement;
};

enum {
	INSTRUCTION_MAX_SIZE = 15
};

static inline bool instruction_is_direct(enum instruction_kind kind)
{
	return kind == INSN_JUMP || kind == INSN_CALL;
}

static inline bool instruction_is_indirect(enum instruction_kind kind)
{
	return kind >= INSN_INDIRECT_JUMP && kind <= INSN_VM_ENTRY;
}
