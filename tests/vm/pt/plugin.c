/*
 * The plugin that gives qemu-system-x86_64 its trace units. It follows each CPU from block to
 * block, and tells the CPU's unit of every branch and interrupt. All CPUs must share one thread.
 * QEMU gives callbacks no context, so there is global state.
 */
#include <stddef.h>
#include <string.h>

#include "qemu.h"
#include "unit.h"

#define EXPORT __attribute__((visibility("default")))
#define UNUSED __attribute__((unused))

struct qemu_block;
struct qemu_instruction;

struct qemu_info {
	const char *target_name;
	int oldest_version, version;
};

typedef void run_callback(unsigned cpu, void *data);

EXPORT const int qemu_plugin_version = DECLARED_API;
EXPORT int qemu_plugin_install(uint64_t id, const struct qemu_info *info, int argc, char **argv);

void qemu_plugin_reset(uint64_t id, void (*done)(uint64_t id));
void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t id,
					   void (*callback)(uint64_t id, struct qemu_block *block));
void qemu_plugin_register_vcpu_tb_exec_cb(struct qemu_block *block, run_callback *callback,
					  int flags, void *data);
void qemu_plugin_register_vcpu_insn_exec_cb(struct qemu_instruction *instruction,
					    run_callback *callback, int flags, void *data);
uint64_t qemu_plugin_tb_vaddr(const struct qemu_block *block);
size_t qemu_plugin_tb_n_insns(const struct qemu_block *block);
struct qemu_instruction *qemu_plugin_tb_get_insn(const struct qemu_block *block, size_t index);
size_t qemu_plugin_insn_size(const struct qemu_instruction *instruction);
uint64_t qemu_plugin_insn_vaddr(const struct qemu_instruction *instruction);
/* Older versions return the bytes, and ignore the other arguments. */
const void *qemu_plugin_insn_data(const struct qemu_instruction *instruction, void *bytes,
				  size_t size);

enum {
	API_COPIES_BYTES = 3,
	READS_NO_REGISTERS = 0,
	READS_REGISTERS = 1,
	WRITES_REGISTERS = 2,

	/* The exceptions that push an error code, by vector. */
	WITH_ERROR_CODE = 0x60227d00,
	FRAME_RSP = 24,
	MOST_NESTED = 4,
};

struct code {
	size_t size;
	uint8_t bytes[24];
};

/*
 * A callback's data. It has no address, as QEMU runs one translation wherever the code is mapped.
 */
union note {
	struct {
		uint16_t offset;
		uint8_t size, branch;
	} instruction;
	struct {
		bool is_gate;
		uint8_t vector;
	} block;
	void *data;
};

struct cpu {
	struct unit unit;
	uint64_t block;
	/* The branch that has begun to run, if any. */
	enum branch branch;
	uint64_t branch_address, after_branch;
	/* The frame of a handler that was interrupted before its first instruction. */
	uint64_t waiting_frame;
};

static struct {
	uint64_t id;
	int version;
	struct board *board;
	bool has_power;
	struct cpu cpus[BOARD_CPUS];
} machine;

/* Returns -1 for an address that is no handler's first. */
static int vector_at(uint64_t address)
{
	for (int vector = 0; address >> 63 && vector < GATES; vector++)
		if (machine.board->gates[vector] == address)
			return vector;
	return -1;
}

static void end_branch(struct cpu *cpu, uint64_t to)
{
	if (cpu->branch)
		unit_branch(&cpu->unit, cpu->branch, cpu->after_branch, to);
	cpu->branch = NO_BRANCH;
}

/* The frame tells what was interrupted, and so where the last branch went. */
static void enter_handler(struct cpu *cpu, int vector, uint64_t frame, int depth)
{
	uint64_t saved = frame + (vector < 32 && WITH_ERROR_CODE >> vector & 1 ? 8 : 0);
	uint64_t from = qemu_read_word(cpu->unit.cpu, saved);
	int outer_vector = vector_at(from);

	if (outer_vector >= 0 && depth < MOST_NESTED) {
		uint64_t outer_frame = qemu_read_word(cpu->unit.cpu, saved + FRAME_RSP);
		if (outer_frame != cpu->waiting_frame)
			enter_handler(cpu, outer_vector, outer_frame, depth + 1);
		cpu->waiting_frame = outer_frame;
	}
	if (cpu->branch == BRANCH_TRAP)
		from = cpu->branch_address;
	/* A branch that faults has not run. */
	if (from == cpu->branch_address && cpu->branch != BRANCH_CONDITIONAL)
		cpu->branch = NO_BRANCH;
	end_branch(cpu, from);
	unit_interrupt(&cpu->unit, from, machine.board->gates[vector]);
}

static void on_block(unsigned number, void *data)
{
	struct cpu *cpu = &machine.cpus[number];
	union note note = {.data = data};

	if (unit_is_idle(&cpu->unit)) {
		cpu->branch = NO_BRANCH;
		return;
	}
	cpu->block = qemu_register(number, REGISTER_RIP);
	if (note.block.is_gate) {
		uint64_t frame = qemu_register(number, REGISTER_RSP);
		if (frame == cpu->waiting_frame)
			cpu->waiting_frame = 0;
		else
			enter_handler(cpu, note.block.vector, frame, 0);
	}
	end_branch(cpu, cpu->block);
	unit_reach(&cpu->unit, cpu->block);
}

static void on_branch(unsigned number, void *data)
{
	struct cpu *cpu = &machine.cpus[number];
	union note note = {.data = data};

	cpu->branch = note.instruction.branch;
	cpu->branch_address = cpu->block + note.instruction.offset;
	cpu->after_branch = cpu->branch_address + note.instruction.size;
}

static enum branch two_byte_branch(const uint8_t *opcode)
{
	if (opcode[1] >> 4 == 8)
		return BRANCH_CONDITIONAL;
	if (opcode[1] == 0x22 && (opcode[2] >> 3 & 7) == 3)
		return BRANCH_LOAD_CR3;
	/* SYSCALL, SYSRET, SYSENTER and SYSEXIT. */
	static const uint8_t far[] = {0x05, 0x07, 0x34, 0x35};
	return memchr(far, opcode[1], sizeof(far)) ? BRANCH_FAR : NO_BRANCH;
}

/* This is written apart from hwtrace's decoder, so that the two cannot share a mistake. */
static enum branch branch_of(const struct code *code)
{
	static const char prefixes[] = "\x26\x2e\x36\x3e\x64\x65\x66\x67\xf0\xf2\xf3";
	static const enum branch group_5[8] = {
		[2] = BRANCH_INDIRECT_CALL, BRANCH_FAR, BRANCH_INDIRECT_JUMP, BRANCH_FAR};
	const uint8_t *opcode = code->bytes;

	while (*opcode >> 4 == 4 || memchr(prefixes, *opcode, sizeof(prefixes) - 1))
		opcode++;
	if (*opcode >> 4 == 7 || (*opcode >= 0xe0 && *opcode <= 0xe3))
		return BRANCH_CONDITIONAL;
	switch (*opcode) {
	case 0x0f:
		return two_byte_branch(opcode);
	case 0xe8:
		return BRANCH_CALL;
	case 0xe9:
	case 0xeb:
		return BRANCH_JUMP;
	case 0xc2:
	case 0xc3:
		return BRANCH_RETURN;
	case 0x9a:
	case 0xca:
	case 0xcb:
	case 0xcf:
	case 0xea:
		return BRANCH_FAR;
	case 0xcc:
	case 0xcd:
	case 0xf1:
		return BRANCH_TRAP;
	case 0xff:
		return group_5[opcode[1] >> 3 & 7];
	default:
		return NO_BRANCH;
	}
}

static struct code code_of(const struct qemu_instruction *instruction)
{
	struct code code = {.size = qemu_plugin_insn_size(instruction)};

	if (code.size == 0 || code.size >= 16)
		return code;
	const void *bytes = qemu_plugin_insn_data(instruction, code.bytes, code.size);
	if (machine.version < API_COPIES_BYTES)
		memcpy(code.bytes, bytes, code.size);
	return code;
}

static void instrument(struct qemu_block *block, struct qemu_instruction *last)
{
	uint64_t start = qemu_plugin_tb_vaddr(block);
	struct code code = code_of(last);
	int vector = vector_at(start);
	union note note = {.data = NULL};

	note.block.is_gate = vector >= 0;
	note.block.vector = vector;
	qemu_plugin_register_vcpu_tb_exec_cb(block, on_block, READS_REGISTERS, note.data);

	note.instruction.offset = qemu_plugin_insn_vaddr(last) - start;
	note.instruction.size = code.size;
	note.instruction.branch = branch_of(&code);
	if (note.instruction.branch)
		qemu_plugin_register_vcpu_insn_exec_cb(last, on_branch, READS_NO_REGISTERS,
						       note.data);
}

/* perf asks the CPU for the crystal's ratio, which it needs for MTC, and QEMU knows none. */
static void tell_crystal_ratio(unsigned cpu, UNUSED void *data)
{
	qemu_set_register(cpu, REGISTER_RAX, 1);
	qemu_set_register(cpu, REGISTER_RBX, TSC_A_CRYSTAL_TICK);
}

static void on_reset(uint64_t id);

static void on_doorbell(UNUSED unsigned cpu, UNUSED void *data)
{
	if (!machine.board)
		machine.board = (struct board *)qemu_memory_at(BOARD_ADDRESS);
	/* This drops all translations. QEMU ignores it while one is under way. */
	qemu_plugin_reset(machine.id, on_reset);
}

static bool is_doorbell(const struct code *code)
{
	uint32_t operand;

	memcpy(&operand, code->bytes + 4, sizeof(operand));
	return operand == DOORBELL && memcmp(code->bytes, "\x0f\x1f\x84", 3) == 0;
}

static void on_translation(UNUSED uint64_t id, struct qemu_block *block)
{
	bool is_kernel = qemu_plugin_tb_vaddr(block) >> 63, asks_ratio = false, after_cpuid = false;
	struct qemu_instruction *instruction = NULL;

	for (size_t i = 0; i < qemu_plugin_tb_n_insns(block); i++) {
		instruction = qemu_plugin_tb_get_insn(block, i);
		struct code code = code_of(instruction);

		if (is_kernel && is_doorbell(&code))
			qemu_plugin_register_vcpu_insn_exec_cb(instruction, on_doorbell,
							       READS_NO_REGISTERS, NULL);
		if (!is_kernel && asks_ratio && after_cpuid)
			qemu_plugin_register_vcpu_insn_exec_cb(instruction, tell_crystal_ratio,
							       WRITES_REGISTERS, NULL);
		asks_ratio |= memcmp(code.bytes, "\xb8\x15\0\0\0", 5) == 0;
		after_cpuid = memcmp(code.bytes, "\x0f\xa2", 2) == 0;
	}
	if (machine.has_power && instruction)
		instrument(block, instruction);
}

static void on_reset(uint64_t id)
{
	struct board *board = machine.board;

	for (unsigned i = 0; i < BOARD_CPUS; i++)
		machine.cpus[i] =
			(struct cpu){.unit = {.cpu = i,
					      .registers = &board->cpus[i],
					      .memory = (uint8_t *)board - BOARD_ADDRESS}};
	board->has_power = board->wants_power;
	machine.has_power = board->has_power;
	qemu_plugin_register_vcpu_tb_trans_cb(id, on_translation);
}

int qemu_plugin_install(uint64_t id, const struct qemu_info *info, UNUSED int argc,
			UNUSED char **argv)
{
	machine.id = id;
	machine.version = info->version;
	qemu_plugin_register_vcpu_tb_trans_cb(id, on_translation);
	return 0;
}
