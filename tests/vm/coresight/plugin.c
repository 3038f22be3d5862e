/*
 * The plugin for qemu-system-aarch64 that makes the board's registers act as hardware. Its one
 * argument is ram=FILE, the file behind the guest's RAM. All CPUs must run on one thread. QEMU
 * gives callbacks no context, so there is global state.
 *
 * QEMU tells which block runs next, and nothing of exceptions. One shows as a block at a vector.
 * Where it struck is known a few blocks later, when Linux saves ELR_EL1, so those wait in a queue.
 */
#include <fcntl.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

#include "unit.h"

#define EXPORT __attribute__((visibility("default")))

struct qemu_block;
struct qemu_instruction;

typedef void run_callback(unsigned cpu, void *data);
typedef void access_callback(unsigned cpu, uint32_t access, uint64_t address, void *data);

EXPORT const int qemu_plugin_version = DECLARED_API;
EXPORT int qemu_plugin_install(uint64_t id, const void *info, int argc, char **argv);

void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t id,
					   void (*callback)(uint64_t id, struct qemu_block *block));
void qemu_plugin_register_vcpu_tb_exec_cb(struct qemu_block *block, run_callback *callback,
					  int flags, void *data);
void qemu_plugin_register_vcpu_insn_exec_cb(struct qemu_instruction *instruction,
					    run_callback *callback, int flags, void *data);
void qemu_plugin_register_vcpu_mem_cb(struct qemu_instruction *instruction,
				      access_callback *callback, int flags, int accesses,
				      void *data);
uint64_t qemu_plugin_tb_vaddr(const struct qemu_block *block);
size_t qemu_plugin_tb_n_insns(const struct qemu_block *block);
struct qemu_instruction *qemu_plugin_tb_get_insn(const struct qemu_block *block, size_t index);
void *qemu_plugin_insn_haddr(const struct qemu_instruction *instruction);
const void *qemu_plugin_get_hwaddr(uint32_t access, uint64_t address);
uint64_t qemu_plugin_hwaddr_phys_addr(const void *place);

enum {
	QEMU_NO_REGISTERS = 0,
	QEMU_ANY_ACCESS = 3,

	/* These are in each CoreSight device. */
	CLAIMSET = 0xfa0 / 4,
	CLAIMCLR = 0xfa4 / 4,
	VECTOR_SIZE = 0x80,
	VECTORS = 16,
	LONGEST_ENTRY = 32,
};

/* stp x22, x23, [sp, #256] */
#define SAVE_RETURN_ADDRESS 0xa9105ff6

static struct cpu {
	struct unit unit;
	const struct block *running, *entry[LONGEST_ENTRY];
	unsigned entry_length;
} cpus[BOARD_CPUS];

static struct etr etrs[BOARD_ETRS];
static uint32_t claims[BOARD_CPUS + BOARD_ETRS];
static uint8_t *ram;
static struct board *board;
/* From the host's clock to the guest's generic timer. */
static int64_t timer_offset = INT64_MIN;

static int64_t host_ticks(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * board->mailbox.frequency +
	       now.tv_nsec * board->mailbox.frequency / 1000000000;
}

static uint64_t read_timer(void)
{
	return host_ticks() + timer_offset;
}

static uint64_t physical_address(uint32_t access, uint64_t address)
{
	return qemu_plugin_hwaddr_phys_addr(qemu_plugin_get_hwaddr(access, address));
}

static void run(unsigned number, void *data)
{
	struct cpu *cpu = &cpus[number];
	const struct block *block = data;
	uint64_t vector = block->start - board->mailbox.vectors;

	if (!cpu->unit.enabled) {
		cpu->running = block;
	} else if (cpu->entry_length ||
		   (vector < VECTORS * VECTOR_SIZE && !(vector % VECTOR_SIZE))) {
		if (cpu->entry_length == LONGEST_ENTRY)
			abort();
		cpu->entry[cpu->entry_length++] = block;
	} else {
		unit_retire(&cpu->unit, cpu->running, block->start);
		cpu->running = block;
	}
}

/* QEMU takes an interrupt only between blocks, and a data fault ends a block early. */
static enum exception exception_after(const struct block *block, uint64_t vector, uint64_t address)
{
	if (vector / VECTOR_SIZE % 4)
		return EXCEPTION_INTERRUPT;
	if (address >= block->start && address < block->end)
		return EXCEPTION_DATA_FAULT;
	return block->ending == ENDS_IN_CALL_TO_KERNEL ? EXCEPTION_CALL
						       : EXCEPTION_INSTRUCTION_FAULT;
}

static void save_return_address(unsigned number, uint32_t access, uint64_t place, void *data)
{
	struct cpu *cpu = &cpus[number];
	uint64_t address;

	(void)data;
	if (!cpu->entry_length)
		return;
	memcpy(&address, ram + (physical_address(access, place) - BOARD_RAM), sizeof(address));
	uint64_t vector = cpu->entry[0]->start;
	enum exception exception = exception_after(cpu->running, vector, address);
	if (exception != EXCEPTION_DATA_FAULT)
		unit_retire(&cpu->unit, cpu->running, address);
	unit_take_exception(&cpu->unit, exception, address, vector);
	for (unsigned i = 1; i < cpu->entry_length; i++)
		unit_retire(&cpu->unit, cpu->entry[i - 1], cpu->entry[i]->start);
	cpu->running = cpu->entry[cpu->entry_length - 1];
	cpu->entry_length = 0;
}

static void write_context_id(unsigned number, void *data)
{
	(void)data;
	cpus[number].unit.thread = board->mailbox.next_thread[number];
}

static void obey_mailbox(unsigned number, const void *word)
{
	if (word == &board->mailbox.frequency) {
		/* The count is a little stale, so the greatest offset is the best. */
		int64_t offset = (int64_t)board->mailbox.count - host_ticks();
		timer_offset = offset > timer_offset ? offset : timer_offset;
	} else if (word == &board->mailbox.buffers[number].enabled) {
		unit_restart(&cpus[number].unit);
	}
}

static void store_word(unsigned number, uint32_t access, uint64_t address, void *data)
{
	uint64_t offset = physical_address(access, address) - BOARD_REGISTERS;
	unsigned device = offset / BOARD_PAGE, index = offset % BOARD_PAGE / 4;

	(void)data;
	if (offset >= sizeof(*board))
		return;
	uint32_t *word = (uint32_t *)((char *)board + offset);
	if (offset >= offsetof(struct board, mailbox)) {
		obey_mailbox(number, word);
	} else if (index == CLAIMSET || index == CLAIMCLR) {
		claims[device] =
			index == CLAIMSET ? claims[device] | *word : claims[device] & ~*word;
		(word - index)[CLAIMCLR] = claims[device];
	} else if (device >= BOARD_CPUS) {
		etr_obey(&etrs[device - BOARD_CPUS], index);
	} else if (index == TRCPRGCTLR) {
		unit_switch(&cpus[device].unit);
	}
}

static enum ending ending_of(uint32_t code)
{
	if ((code & 0x7c000000) == 0x14000000)
		return ENDS_IN_DIRECT_BRANCH;
	if ((code & 0x7c000000) == 0x34000000 || code >> 24 == 0x54)
		return ENDS_IN_CONDITION;
	if (code == 0xd69f03e0)
		return ENDS_IN_EXCEPTION_RETURN;
	if (code >> 25 == 0x6b)
		return ENDS_IN_INDIRECT_BRANCH;
	if ((code & 0xfffff0ff) == 0xd50330df)
		return ENDS_IN_BARRIER;
	return (code & 0xffe0001f) == 0xd4000001 ? ENDS_IN_CALL_TO_KERNEL : ENDS_PLAINLY;
}

static void watch_kernel(struct qemu_instruction *instruction, uint32_t code)
{
	bool stores_word = (code & 0xfec00000) == 0xb8000000;
	bool writes_context_id = (code & ~0x1f) == 0xd518d020;

	if (stores_word || code == SAVE_RETURN_ADDRESS)
		qemu_plugin_register_vcpu_mem_cb(instruction,
						 stores_word ? store_word : save_return_address,
						 QEMU_NO_REGISTERS, QEMU_ANY_ACCESS, NULL);
	else if (writes_context_id)
		qemu_plugin_register_vcpu_insn_exec_cb(instruction, write_context_id,
						       QEMU_NO_REGISTERS, NULL);
}

static void translate(uint64_t id, struct qemu_block *translated)
{
	struct block *block = malloc(sizeof(*block));
	size_t count = qemu_plugin_tb_n_insns(translated);
	uint64_t start = qemu_plugin_tb_vaddr(translated);
	uint32_t code = 0;

	(void)id;
	if (!block)
		abort();
	for (size_t i = 0; i < count; i++) {
		struct qemu_instruction *instruction = qemu_plugin_tb_get_insn(translated, i);
		memcpy(&code, qemu_plugin_insn_haddr(instruction), sizeof(code));
		if (start >> 63)
			watch_kernel(instruction, code);
	}
	*block = (struct block){.start = start,
				.end = start + count * sizeof(code),
				.ending = ending_of(code),
				.links = code >> 26 == 0x25 || (code & 0xfffffc1f) == 0xd63f0000};
	qemu_plugin_register_vcpu_tb_exec_cb(translated, run, QEMU_NO_REGISTERS, block);
}

int qemu_plugin_install(uint64_t id, const void *info, int argc, char **argv)
{
	(void)info;
	if (argc != 1 || strncmp(argv[0], "ram=", 4) != 0)
		return 1;
	ram = mmap(NULL, BOARD_REGISTERS - BOARD_RAM + sizeof(*board), PROT_READ | PROT_WRITE,
		   MAP_SHARED, open(argv[0] + 4, O_RDWR | O_CLOEXEC), 0);
	if (ram == MAP_FAILED)
		return 1;
	board = (struct board *)(ram + (BOARD_REGISTERS - BOARD_RAM));

	for (unsigned i = 0; i < BOARD_ETRS; i++)
		etrs[i] = (struct etr){.registers = board->etrs[i], .ram = ram};
	for (unsigned i = 0; i < BOARD_CPUS; i++)
		cpus[i].unit = (struct unit){.registers = board->units[i],
					     .buffer = &board->mailbox.buffers[i],
					     .etr = &etrs[board->units[i][UNIT_WIRING]],
					     .read_timer = read_timer};
	qemu_plugin_register_vcpu_tb_trans_cb(id, translate);
	return 0;
}
