/* Measures x86 instructions, and tells the branches among them. */
#pragma once

#include "arch/instruction.h"
#include "base/compiler.h"

enum {
	X86_MEMO_BITS = TUNED(11, 5),
	X86_MAX_FORM_SIZE = 4,
};

/* The first bytes of an instruction, without its numbers, and what they make it. */
struct x86_form {
	uint32_t bytes;
	uint8_t size;
	uint8_t instruction_size, kind;
	bool conditional;
};

/* Compilers use few forms of instruction, so most need no second look. A zeroed one is empty. */
struct x86_memo {
	struct x86_form forms[1 << X86_MEMO_BITS];
};

/* False if the bytes are no instruction, or not all of one. */
bool x86_decode(struct x86_memo *memo, struct bytes code, enum isa isa,
		struct instruction *instruction);
