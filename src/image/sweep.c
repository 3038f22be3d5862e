#include "image/sweep.h"

static int compare_regions(const void *left, const void *right)
{
	const struct sweep_region *a = left, *b = right;
	return a->start != b->start ? COMPARE(a->start, b->start) : COMPARE(b->is_data, a->is_data);
}

static bool add_region(struct sweep *sweep, const char *name, uint64_t address)
{
	const struct elf_file *file = &sweep->binary->elf;
	struct sweep_region region;

	if (!file->arch->parse_mapping_symbol(name, &region.isa, &region.is_data) ||
	    !elf_file_offset_of(file, address, &region.start))
		return true;
	return vector_push(&sweep->regions, region);
}

bool sweep_init(struct sweep *sweep, const struct binary_file *binary, Elf *symbols)
{
	const struct arch *arch = binary->elf.arch;

	*sweep = (struct sweep){.binary = binary};
	sweep->first.isa =
		binary->elf.header.e_entry & arch->compact_bit ? arch->compact_isa : arch->isa;
	if (!arch->parse_mapping_symbol)
		return true;

	const struct elf_file file = {.elf = symbols};
	struct elf_symbols table = elf_file_symbols(&file);
	const char *name;
	GElf_Sym symbol;

	for (size_t i = 1; (name = elf_symbol_at(&table, i, &symbol)); i++)
		if (elf_file_section_at(&file, symbol.st_shndx).header.sh_flags & SHF_EXECINSTR &&
		    !add_region(sweep, name, symbol.st_value))
			return false;
	vector_sort(&sweep->regions, compare_regions);
	return true;
}

/* The region of an offset, and where the next begins. */
static const struct sweep_region *region_at(const struct sweep *sweep, uint64_t offset,
					    uint64_t *next)
{
	size_t low = vector_count_leading(region, &sweep->regions, region->start <= offset);

	*next = low < sweep->regions.count ? sweep->regions.items[low].start : UINT64_MAX;
	return low ? &sweep->regions.items[low - 1] : &sweep->first;
}

static bool decode(struct sweep *sweep, uint64_t offset, enum isa isa,
		   struct instruction *instruction)
{
	struct bytes file = sweep->binary->bytes, code = {file.data + offset, file.size - offset};

	if (offset != sweep->reached)
		sweep->decoder.predicated = 0;
	if (!sweep->binary->elf.arch->decode ||
	    !isa_decode(&sweep->decoder, code, offset, isa, instruction))
		return false;
	sweep->reached = offset + instruction->size;
	return true;
}

bool sweep_next_branch(struct sweep *sweep, uint64_t *at, uint64_t end, uint64_t *branch)
{
	struct instruction instruction;

	while (*at < MIN(end, sweep->binary->bytes.size)) {
		uint64_t next;
		const struct sweep_region *region = region_at(sweep, *at, &next);
		if (region->is_data || !decode(sweep, *at, region->isa, &instruction)) {
			*at = next;
			continue;
		}
		*branch = *at;
		*at += instruction.size;
		if (instruction.conditional && (instruction_is_direct(instruction.kind) ||
						instruction_is_indirect(instruction.kind)))
			return true;
	}
	return false;
}

bool sweep_is_call(struct sweep *sweep, uint64_t offset)
{
	struct instruction instruction;
	uint64_t next;

	return offset < sweep->binary->bytes.size &&
	       decode(sweep, offset, region_at(sweep, offset, &next)->isa, &instruction) &&
	       (instruction.kind == INSN_CALL || instruction.kind == INSN_INDIRECT_CALL);
}

void sweep_free(struct sweep *sweep)
{
	vector_free(&sweep->regions);
}
