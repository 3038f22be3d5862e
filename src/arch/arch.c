#include "arch/arch.h"

extern const struct arch arch_x86_64, arch_i386, arch_aarch64, arch_arm;

const struct arch *const arch_table[ISA_COUNT] = {
	[ISA_X86_64] = &arch_x86_64, [ISA_X86_32] = &arch_i386, [ISA_X86_16] = &arch_i386,
	[ISA_A64] = &arch_aarch64,   [ISA_A32] = &arch_arm,	[ISA_T32] = &arch_arm,
};

static const struct arch unknown;

const struct arch *arch_of_machine(uint32_t elf_machine)
{
	for (size_t i = 0; i < ISA_COUNT; i++)
		if (arch_table[i]->elf_machine == elf_machine)
			return arch_table[i];
	return &unknown;
}

const struct arch *arch_named(const char *name)
{
	for (size_t i = 0; i < ISA_COUNT; i++)
		if (!strcmp(arch_table[i]->name, name))
			return arch_table[i];
	return &unknown;
}
