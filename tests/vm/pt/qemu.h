/*
 * What the plugin needs of a virtual machine, and QEMU's plugin API does not give: registers,
 * memory, the clock and an interrupt. These use QEMU's own functions, which Debian's builds export
 * for the sake of their modules.
 */
#pragma once

#include <stdint.h>

/* GDB's numbers. */
enum guest_register {
	REGISTER_RAX = 0,
	REGISTER_RBX = 1,
	REGISTER_RSP = 7,
	REGISTER_RIP = 16,
	REGISTER_CS = 18,
	REGISTER_CR3 = 29,
};

enum {
	/* Linux's selector. */
	USER_32_BIT_CS = 0x23
};

/* Registers are up to date at the start of a block, and after an instruction such as CPUID. */
uint64_t qemu_register(unsigned cpu, enum guest_register number);
void qemu_set_register(unsigned cpu, enum guest_register number, uint64_t value);

uint64_t qemu_read_word(unsigned cpu, uint64_t virtual_address);

/* Memory below 2 GiB is in one piece. */
uint8_t *qemu_memory_at(uint64_t physical_address);

uint64_t qemu_tsc(void);
void qemu_send_nmi(unsigned cpu);
