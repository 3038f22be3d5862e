#include "arch/x86/decode.h"

#include "arch/x86/newer.h"
#include "arch/x86/zydis.h"

static struct x86_form form_of(struct bytes code, unsigned size)
{
	uint32_t bytes = load_le(code.data, X86_MAX_FORM_SIZE) & (UINT32_MAX >> (32 - 8 * size));

	return (struct x86_form){.bytes = bytes, .size = size};
}

static struct x86_form *memo_entry(struct x86_memo *memo, struct x86_form form)
{
	uint64_t key = form.bytes | (uint64_t)form.size << 32;

	return &memo->forms[(key * UINT64_C(0x9e3779b97f4a7c15)) >> (64 - X86_MEMO_BITS)];
}

/* All that follows the form of a direct branch is its displacement. */
static int32_t displacement_after(const struct x86_form *form, struct bytes code)
{
	unsigned unused_bits = 32 - 8 * (form->instruction_size - form->size);

	return (int32_t)(load_le(code.data + form->size, 4) << unused_bits) >> unused_bits;
}

/* No form begins another, so at most one length can match. */
static bool recall(struct x86_memo *memo, struct bytes code, struct instruction *instruction)
{
	for (unsigned size = 1; size <= X86_MAX_FORM_SIZE; size++) {
		struct x86_form wanted = form_of(code, size);
		const struct x86_form *form = memo_entry(memo, wanted);
		if (form->bytes != wanted.bytes || form->size != size)
			continue;

		*instruction = (struct instruction){.kind = form->kind,
						    .size = form->instruction_size,
						    .conditional = form->conditional};
		if (instruction_is_direct(form->kind))
			instruction->displacement = displacement_after(form, code);
		return true;
	}
	return false;
}

static void remember(struct x86_memo *memo, struct x86_form form,
		     const struct instruction *instruction)
{
	form.instruction_size = instruction->size;
	form.kind = instruction->kind;
	form.conditional = instruction->conditional;
	*memo_entry(memo, form) = form;
}

static bool decode_64_bit(struct x86_memo *memo, struct bytes code, struct instruction *instruction)
{
	bool is_roomy = code.size == INSTRUCTION_MAX_SIZE;
	unsigned form = 0;

	if (is_roomy && recall(memo, code, instruction))
		return true;
	if (!x86_decode_with_zydis(code, ISA_X86_64, instruction, &form))
		return x86_decode_newer(code, ISA_X86_64, instruction);
	if (is_roomy && form && form <= X86_MAX_FORM_SIZE)
		remember(memo, form_of(code, form), instruction);
	return true;
}

bool x86_decode(struct x86_memo *memo, struct bytes code, enum isa isa,
		struct instruction *instruction)
{
	if (!code.size)
		return false;
	code.size = MIN(code.size, INSTRUCTION_MAX_SIZE);
	if (isa == ISA_X86_64)
		return decode_64_bit(memo, code, instruction);
	return x86_decode_with_zydis(code, isa, instruction, &(unsigned){0}) ||
	       x86_decode_newer(code, isa, instruction);
}
