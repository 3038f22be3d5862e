#include "record/emulate/catalog.h"

#include "arch/arm/decode.h"
#include "arch/x86/decode.h"

/* A block's note, with its parts found. */
struct description {
	const struct note *note;
	const uint8_t *sizes;
	struct bytes code;
};

static struct description describe(const struct note *note)
{
	struct description description = {note, (const uint8_t *)(note + 1), {0}};

	description.code.data = description.sizes + note->block.instructions;
	for (size_t i = 0; i < note->block.instructions; i++)
		description.code.size += description.sizes[i];
	return description;
}

/* Returns how many instructions fit the set, with none but the last a branch. */
static size_t decode_arm(const struct description *description, enum isa isa,
			 struct instruction *last)
{
	struct reader code = reader_of(description->code);
	uint64_t address = description->note->block.address;
	uint8_t it_remaining = 0;
	size_t count = 0;

	for (*last = (struct instruction){0};
	     code.left && (last->kind == INSN_PLAIN || last->kind == INSN_WAIT); count++) {
		if (!arm_decode((struct bytes){code.next, code.left}, address, isa, &it_remaining,
				last) ||
		    last->size != description->sizes[count])
			break;
		address += read_bytes(&code, last->size).size;
	}
	return count;
}

/* QEMU does not say, but a block nearly always makes sense in only one of the two sets. */
static bool is_thumb(const struct catalog *catalog, const struct description *description)
{
	const struct note *note = description->note;
	size_t count = note->block.instructions;
	struct instruction a32, t32;

	if (note->block.address % 4 || decode_arm(description, ISA_A32, &a32) != count)
		return true;
	if (decode_arm(description, ISA_T32, &t32) != count)
		return false;

	const enum isa *foretold =
		table_get(&catalog->foretold_sets, note->block.address, note->block.mapping);
	if (foretold)
		return *foretold == ISA_T32;
	/* Then all its words begin as only one in ten of A32's do. */
	if (a32.kind == INSN_PLAIN || count > 1)
		return t32.kind != INSN_PLAIN || a32.kind == INSN_PLAIN;
	if (t32.kind == INSN_PLAIN)
		return false;
	return instruction_is_direct(a32.kind) &&
	       (uint32_t)(note->block.address + description->code.size + a32.displacement) !=
		       note->block.target_hint;
}

static enum isa find_isa(const struct catalog *catalog, const struct description *description)
{
	return catalog->guest == GUEST_ARM && is_thumb(catalog, description)
		       ? ISA_T32
		       : guest_isa(catalog->guest);
}

static struct instruction decode_last(struct catalog *catalog, struct guest_block *block,
				      const struct description *description)
{
	size_t size = block->sizes[block->instructions - 1];
	struct bytes code = {description->code.data + description->code.size - size, size};
	struct instruction last = {0};

	if (isa_is_arm(block->start.isa))
		return decode_arm(description, block->start.isa, &last) == block->instructions
			       ? last
			       : (struct instruction){0};
	block->may_repeat = guest_repeats_string(code.data, code.size);
	return x86_decode(&catalog->x86_memo, code, block->start.isa, &last)
		       ? last
		       : (struct instruction){0};
}

/* QEMU gives up an x86 instruction that crosses into the next page, but lists its first bytes. */
static bool ends_in_stub(struct catalog *catalog, const struct guest_block *block,
			 const struct description *description)
{
	enum {
		PAGE = 4096
	};
	size_t size = block->sizes[block->instructions - 1];
	struct bytes code = {description->code.data + description->code.size - size, size};
	uint64_t address = block->start.address + description->code.size - size;

	return !isa_is_arm(block->start.isa) && block->instructions > 1 &&
	       -address % PAGE < INSTRUCTION_MAX_SIZE &&
	       !x86_decode(&catalog->x86_memo, code, block->start.isa, &(struct instruction){0});
}

static struct turning turning_of(const struct instruction *last, struct spot start, size_t size)
{
	uint64_t after = start.address + size, target = after + (int64_t)last->displacement;
	bool is_wide = start.isa == ISA_X86_64 || start.isa == ISA_A64;
	enum isa other = start.isa == ISA_A32 ? ISA_T32 : ISA_A32;

	return (struct turning){
		.kind = last->kind == INSN_LOAD_CR3 ? INSN_PLAIN : last->kind,
		.conditional = last->conditional,
		.pushes = last->kind == INSN_INDIRECT_CALL ||
			  (last->kind == INSN_CALL && last->displacement),
		.after = after,
		.to = {is_wide ? target : (uint32_t)target, last->switches_isa ? other : start.isa},
	};
}

/* Code that QEMU supplies in the kernel's stead is in no file, and a decoder could not read it. */
static bool is_qemus_own(const struct description *description, enum guest guest)
{
	static const struct bytes signal_returns[] = {
		{(const uint8_t *)"\x68\x11\x80\xd2\x01\x00\x00\xd4", 8},
		{(const uint8_t *)"\x77\x70\xa0\xe3", 4},
		{(const uint8_t *)"\xad\x70\xa0\xe3", 4},
		{(const uint8_t *)"\x77\x27\x00\xdf", 4},
		{(const uint8_t *)"\xad\x27\x00\xdf", 4},
		{(const uint8_t *)"\x58\xb8\x77\x00\x00\x00\xcd\x80", 8},
		{(const uint8_t *)"\xb8\xad\x00\x00\x00\xcd\x80", 7},
	};
	const uint64_t arm_helpers = 0xffff0000, vsyscall_page = 0xffffffffff600000;
	uint64_t address = description->note->block.address;

	if (address >= (guest == GUEST_ARM ? arm_helpers : vsyscall_page))
		return true;
	for (size_t i = 0; i < ARRAY_SIZE(signal_returns); i++)
		if (description->code.size >= signal_returns[i].size &&
		    !memcmp(description->code.data, signal_returns[i].data, signal_returns[i].size))
			return true;
	return false;
}

static void apply_filters(const struct catalog *catalog, struct guest_block *block,
			  const struct catalog_mapping *mapping)
{
	uint64_t offset = block->start.address - mapping->start + mapping->offset;
	bool has_ranges = false, in_range = false;

	vector_for_each(filter, &catalog->filters->list) {
		uint64_t start =
			block->start.isa == ISA_T32 ? filter->start & ~UINT64_C(1) : filter->start;
		bool in_file = !strcmp(filter->file, mapping->path);
		bool is_inside = in_file && offset - start < filter->size;
		bool has_address =
			in_file && start - offset < block->turning.after - block->start.address;

		has_ranges |= filter->action == FILTER_RANGE;
		in_range |= filter->action == FILTER_RANGE && is_inside;
		block->starts_trace |= filter->action == FILTER_START && has_address;
		block->stops_trace |= filter->action == FILTER_STOP && has_address;
		block->halts_trace |= filter->action != FILTER_RANGE && is_inside;
	}
	block->is_hidden |= has_ranges && !in_range;
}

static void classify(const struct catalog *catalog, struct guest_block *block)
{
	block->handles_faults = table_get(&catalog->handlers, block->start.address, true);
	block->handles_others = table_get(&catalog->handlers, block->start.address, false);
	block->is_ordinary = !block->is_hidden && !block->starts_trace && !block->stops_trace &&
			     !block->halts_trace && !block->handles_faults &&
			     !block->handles_others;
}

/* QEMU translates a block before those that it falls, branches or has its callee return to. */
static bool foretell_sets(struct catalog *catalog, struct guest_block *block, uint32_t mapping)
{
	struct table *sets = &catalog->foretold_sets;
	struct turning *turning = &block->turning;
	bool is_direct = instruction_is_direct(turning->kind);
	bool goes_on = turning->conditional || turning->pushes ||
		       !(is_direct || instruction_is_indirect(turning->kind));

	return (!goes_on || table_put(sets, turning->after, mapping, &block->start.isa)) &&
	       (!is_direct || table_put(sets, turning->to.address, mapping, &turning->to.isa));
}

static bool enter_block(struct catalog *catalog, uint32_t id, struct guest_block *block)
{
	if (!vector_extend_to(&catalog->blocks, id + (size_t)1))
		return false;
	catalog->blocks.items[id] = block;
	return true;
}

static bool may_be_generated(const struct catalog_mapping *mapping)
{
	return !*mapping->path || !strncmp(mapping->path, "/memfd:", strlen("/memfd:"));
}

static bool add_block(struct catalog *catalog, const struct note *note)
{
	struct description description = describe(note);
	const struct catalog_mapping *mapping =
		table_get(&catalog->mappings, note->block.mapping, 0);
	struct guest_block *block =
		arena_alloc(&catalog->arena, sizeof(*block) + note->block.instructions);
	if (!block)
		return false;

	block->start = (struct spot){note->block.address, find_isa(catalog, &description)};
	block->instructions = note->block.instructions;
	block->cost = note->block.cost;
	block->last_risk = note->block.last_risk;
	memcpy(block->sizes, description.sizes, block->instructions);

	if (ends_in_stub(catalog, block, &description)) {
		description.code.size -= block->sizes[--block->instructions];
		block->last_risk = note->block.earlier_risk;
	}

	struct instruction last = decode_last(catalog, block, &description);
	block->turning = turning_of(&last, block->start, description.code.size);
	block->is_hidden = !description.code.size || ((!mapping || !*mapping->path) &&
						      is_qemus_own(&description, catalog->guest));
	if (mapping) {
		/* Code that is written anew is translated anew, which dates each version. */
		block->mapped_ns = may_be_generated(mapping) ? note->ns : mapping->ns;
		apply_filters(catalog, block, mapping);
	}
	classify(catalog, block);
	if (catalog->guest == GUEST_ARM && !foretell_sets(catalog, block, note->block.mapping))
		return false;
	return enter_block(catalog, note->block.id, block);
}

static bool add_mapping(struct catalog *catalog, const struct note *note)
{
	const char *path = note->kind == NOTE_VDSO ? "[vdso]" : (const char *)(note + 1);
	struct catalog_mapping *mapping = arena_alloc(&catalog->arena, sizeof(*mapping));
	if (!mapping)
		return false;

	*mapping = (struct catalog_mapping){note->mapping.start, note->mapping.offset, note->ns,
					    arena_string(&catalog->arena, path, strlen(path))};
	return mapping->path && table_put(&catalog->mappings, note->mapping.id, 0, mapping);
}

static bool add_handler(struct catalog *catalog, const struct note *note)
{
	uint64_t address = note->handler.address;
	bool for_faults = note->handler.is_for_fault;

	if (table_get(&catalog->handlers, address, for_faults))
		return true;
	if (!table_put(&catalog->handlers, address, for_faults, catalog))
		return false;
	vector_for_each(block, &catalog->blocks)
		if (*block && (*block)->start.address == address)
			classify(catalog, *block);
	return true;
}

bool catalog_add(struct catalog *catalog, const struct note *note)
{
	if (note->kind == NOTE_BLOCK)
		return add_block(catalog, note);
	return note->kind == NOTE_HANDLER ? add_handler(catalog, note) : add_mapping(catalog, note);
}

void catalog_free(struct catalog *catalog)
{
	vector_free(&catalog->blocks);
	table_free(&catalog->mappings);
	table_free(&catalog->handlers);
	table_free(&catalog->foretold_sets);
	arena_free(&catalog->arena);
}
