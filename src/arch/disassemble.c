#include "arch/disassemble.h"

#include <capstone/capstone.h>
#include <dlfcn.h>
#include <stdlib.h>

#include "arch/x86/disassemble.h"
#include "base/library.h"

#define QUOTED(text) #text
#define SONAME(major) "libcapstone.so." QUOTED(major)

struct capstone {
	__typeof__(cs_open) *open;
	__typeof__(cs_close) *close;
	__typeof__(cs_disasm) *disasm;
	__typeof__(cs_free) *free;
	/* From ISA_A64 on. 0 until opened. */
	csh handles[ISA_T32 - ISA_A64 + 1];
};

/* Linking it would make every run relocate the tables of a dozen architectures. */
static struct hwt_error *load_capstone(struct disassembler *disassembler)
{
	struct capstone capstone = {0};
	void *library = dlopen(SONAME(CS_API_MAJOR), RTLD_LAZY);

	if (!library || !library_function(library, "cs_open", (void *)&capstone.open) ||
	    !library_function(library, "cs_close", (void *)&capstone.close) ||
	    !library_function(library, "cs_disasm", (void *)&capstone.disasm) ||
	    !library_function(library, "cs_free", (void *)&capstone.free))
		return error_new(HWT_ERROR_UNSUPPORTED, "disassembling Arm code needs Capstone: %s",
				 dlerror());
	disassembler->capstone = malloc(sizeof(capstone));
	if (!disassembler->capstone)
		return error_no_memory();
	*disassembler->capstone = capstone;
	return NULL;
}

static struct hwt_error *disassemble_arm(struct capstone *capstone, struct bytes code,
					 uint64_t address, enum isa isa, struct text *text)
{
	csh *handle = &capstone->handles[isa - ISA_A64];
	if (!*handle &&
	    capstone->open(isa == ISA_A64 ? CS_ARCH_ARM64 : CS_ARCH_ARM,
			   isa == ISA_T32 ? CS_MODE_THUMB : CS_MODE_ARM, handle) != CS_ERR_OK)
		return error_new(HWT_ERROR_UNSUPPORTED, "this build of Capstone does not know Arm");

	cs_insn *instruction;
	if (capstone->disasm(*handle, code.data, code.size, address, 1, &instruction)) {
		text_printf(text, "%s%s%s", instruction->mnemonic, *instruction->op_str ? " " : "",
			    instruction->op_str);
		/* A handle remembers an IT, and would apply it to whatever is asked for next. */
		if (isa == ISA_T32 && instruction->id == ARM_INS_IT)
			capstone->close(handle);
		capstone->free(instruction, 1);
	}
	return NULL;
}

struct hwt_error *disassemble(struct disassembler *disassembler, struct bytes code,
			      uint64_t address, enum isa isa, struct text *text)
{
	if (!isa_is_arm(isa)) {
		disassemble_x86(code, address, isa, text);
		return NULL;
	}
	struct hwt_error *error = disassembler->capstone ? NULL : load_capstone(disassembler);
	if (!disassembler->capstone)
		return error;
	return disassemble_arm(disassembler->capstone, code, address, isa, text);
}

void disassembler_free(struct disassembler *disassembler)
{
	struct capstone *capstone = disassembler->capstone;

	for (size_t i = 0; capstone && i < ARRAY_SIZE(capstone->handles); i++)
		if (capstone->handles[i])
			capstone->close(&capstone->handles[i]);
	free(capstone);
}
