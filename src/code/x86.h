/* Sizes and classifies x86 instructions. */
#pragma once

#include "code/instruction.h"

/* False if `code` does not begin with a whole, valid instruction. */
bool x86_decode(struct bytes code, enum isa isa, struct instruction *instruction);
