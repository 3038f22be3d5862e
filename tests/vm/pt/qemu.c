#include "qemu.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

struct cpu;

/* GLib's. */
struct byte_array {
	uint8_t *data;
	unsigned size;
};

struct byte_array *g_byte_array_new(void);
struct cpu *qemu_get_cpu(int index);
int x86_cpu_gdb_read_register(struct cpu *cpu, struct byte_array *bytes, int number);
int x86_cpu_gdb_write_register(struct cpu *cpu, void *bytes, int number);
int cpu_memory_rw_debug(struct cpu *cpu, uint64_t address, void *bytes, size_t size, bool write);
void cpu_physical_memory_rw(uint64_t address, void *bytes, uint64_t size, bool write);
void *cpu_physical_memory_map(uint64_t address, uint64_t *size, bool write);
int64_t cpu_get_ticks(void);

uint64_t qemu_register(unsigned cpu, enum guest_register number)
{
	static struct byte_array *bytes;
	uint64_t value = 0;

	if (!bytes)
		bytes = g_byte_array_new();
	bytes->size = 0;
	if (x86_cpu_gdb_read_register(qemu_get_cpu((int)cpu), bytes, number) == sizeof(value))
		memcpy(&value, bytes->data, sizeof(value));
	else
		memcpy(&value, bytes->data, sizeof(uint32_t));
	return value;
}

void qemu_set_register(unsigned cpu, enum guest_register number, uint64_t value)
{
	x86_cpu_gdb_write_register(qemu_get_cpu((int)cpu), &value, number);
}

uint64_t qemu_read_word(unsigned cpu, uint64_t virtual_address)
{
	uint64_t word;

	if (cpu_memory_rw_debug(qemu_get_cpu((int)cpu), virtual_address, &word, sizeof(word),
				false))
		abort();
	return word;
}

uint8_t *qemu_memory_at(uint64_t physical_address)
{
	uint64_t size = 1;

	return cpu_physical_memory_map(physical_address, &size, true);
}

uint64_t qemu_tsc(void)
{
	return cpu_get_ticks();
}

/* It is sent as a device would send it, as a message to the CPU's APIC. */
void qemu_send_nmi(unsigned cpu)
{
	uint32_t delivery_mode = 4 << 8;

	cpu_physical_memory_rw(0xfee00000 | cpu << 12, &delivery_mode, sizeof(delivery_mode), true);
}
