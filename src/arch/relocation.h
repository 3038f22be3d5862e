/* The relocations that decide where a module's branches go. No others change the flow. */
#pragma once

#include <gelf.h>
#include <stdbool.h>

/* The bytes of a branch in its section. `size` is 0 if the relocation is not that of a branch. */
struct module_branch {
	uint64_t start, size;
};

struct module_branch module_branch_at(uint16_t machine, const GElf_Rela *relocation,
				      const uint8_t *section, uint64_t section_size);

/* `distance` is from the relocated place to symbol plus addend. False if it is out of reach. */
bool module_branch_aim(uint16_t machine, const GElf_Rela *relocation, uint8_t *section,
		       int64_t distance);
