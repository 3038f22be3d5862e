/* Measures x86 instructions, and tells the branches among them. */
#pragma once

#include "base/compiler.h"
#include "code/instruction.h"

enum {
	X86_MEMO_BITS = TUNED(11, 5),
	X86_MAX_FORM_SIZE = 4,
};

/* Compilers use few forms of instruction, so most need no second look. A zeroed one is empty. */
struct x86_memo {
	uint64_t forms[1 << X86_MEMO_BITS];
};

/* False if the bytes are no instruction, or not all of one. */
bool x86_decode(struct x86_memo *memo, struct bytes code, enum isa isa,
		struct instruction *instruction);
