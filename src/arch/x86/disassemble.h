/* The x86 half of disassemble(). */
#pragma once

#include "arch/instruction.h"
#include "base/text.h"

void disassemble_x86(struct bytes code, uint64_t address, enum isa isa, struct text *text);
