/* The x86 half of disassemble(). */
#pragma once

#include "base/text.h"
#include "arch/instruction.h"

void disassemble_x86(struct bytes code, uint64_t address, enum isa isa, struct text *text);
