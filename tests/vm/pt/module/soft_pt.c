// SPDX-License-Identifier: MIT OR GPL-2.0-only
/*
 * Linux's own Intel PT driver, over registers that are plain memory. This is for the tests' guest
 * alone. The driver is included unchanged from Debian's kernel source, after macros have redirected
 * all that it asks of the CPU, and what it uses of the kernel that is not exported.
 */
#include <linux/device.h>
#include <linux/io.h>
#include <linux/module.h>
#include <linux/perf_event.h>
#include <linux/slab.h>
#include <linux/workqueue.h>

#include <asm/cpu_device_id.h>
#include <asm/cpuid.h>
#include <asm/desc.h>
#include <asm/insn.h>
#include <asm/intel_pt.h>
#include <asm/nmi.h>

#include "registers.h"

static struct board *board;

static bool single_range = true;
module_param(single_range, bool, 0444);
MODULE_PARM_DESC(single_range, "Offer output to a single range, beside ToPA");

static unsigned long copy_aux;
module_param(copy_aux, ulong, 0400);
MODULE_PARM_DESC(copy_aux, "The address of perf_output_copy_aux");

static u64 *register_of(u32 number)
{
	struct registers *registers = &board->cpus[raw_smp_processor_id()];
	u32 end = number - MSR_IA32_RTIT_ADDR0_A;

	switch (number) {
	case MSR_IA32_RTIT_CTL:
		return &registers->control;
	case MSR_IA32_RTIT_STATUS:
		return &registers->status;
	case MSR_IA32_RTIT_OUTPUT_BASE:
		return &registers->output_base;
	case MSR_IA32_RTIT_OUTPUT_MASK:
		return &registers->output_mask;
	case MSR_IA32_RTIT_CR3_MATCH:
		return &registers->cr3_match;
	}
	BUG_ON(end >= 2 * ADDRESS_RANGES);
	return &registers->ranges[end / 2][end % 2];
}

static u64 read_register(u32 number)
{
	return number == MSR_PLATFORM_INFO ? BUS_RATIO << 8 : READ_ONCE(*register_of(number));
}

/* The plugin sees a write at the next block, and the return makes sure that one begins. */
static noinline void write_register(u32 number, u64 value)
{
	WRITE_ONCE(*register_of(number), value);
	barrier();
}

/* Skylake's features, but for PTWRITE, which QEMU cannot run. */
static void identify(u32 leaf, u32 subleaf, u32 *a, u32 *b, u32 *c, u32 *d)
{
	*a = *b = *c = *d = 0;
	if (leaf == 0x15) {
		*a = 1;
		*b = TSC_A_CRYSTAL_TICK;
	} else if (subleaf == 0) {
		*a = 1;
		*b = 0xf;
		*c = single_range ? 7 : 3;
	} else {
		*a = 0x0249 << 16 | ADDRESS_RANGES;
		*b = 0x003f3fff;
	}
}

static DEFINE_MUTEX(power_lock);
static unsigned event_count;

static void switch_power(struct work_struct *work)
{
	mutex_lock(&power_lock);
	WRITE_ONCE(board->wants_power, event_count > 0);
	while (READ_ONCE(board->has_power) != board->wants_power) {
		asm volatile("nopl %c0(%%rax, %%rax)" : : "i"(DOORBELL) : "memory");
		cpu_relax();
	}
	mutex_unlock(&power_lock);
}

static DECLARE_DELAYED_WORK(power_off, switch_power);

/* Each switch has QEMU translate all code anew, so power outlasts the last event for a while. */
static int count_events(int change)
{
	mutex_lock(&power_lock);
	event_count += change;
	mutex_unlock(&power_lock);
	if (change > 0)
		switch_power(NULL);
	else
		mod_delayed_work(system_wq, &power_off, 3 * HZ);
	return 0;
}

#undef rdmsrl
#undef wrmsrl
#undef boot_cpu_has
#undef arch_initcall
#undef EXPORT_SYMBOL_GPL
#undef pr_fmt
#define rdmsrl(number, value) ((value) = read_register(number))
#define wrmsrl write_register
#define rdmsrl_safe_on_cpu(cpu, number, value) (*(value) = 0)
#define boot_cpu_has(feature) ((feature) == X86_FEATURE_INTEL_PT)
#define cpuid_count identify
#define cpuid(leaf, a, b, c, d) identify(leaf, 0, a, b, c, d)
#define arch_initcall(function)
#define EXPORT_SYMBOL_GPL(symbol)
#define x86_add_exclusive(what) count_events(1)
#define x86_del_exclusive(what) count_events(-1)
#define perf_event_itrace_started(event) ((event)->attach_state |= PERF_ATTACH_ITRACE)
#define perf_output_copy_aux ((typeof(&perf_output_copy_aux))copy_aux)

void intel_pt_interrupt(void);
int is_intel_pt_event(struct perf_event *event);

#include "intel/pt.c"

static int on_nmi(unsigned int type, struct pt_regs *interrupted)
{
	if (!xchg(&board->cpus[smp_processor_id()].interrupting, 0))
		return NMI_DONE;
	intel_pt_interrupt();
	return NMI_HANDLED;
}

static int __init start(void)
{
	struct desc_ptr table;

	if (nr_cpu_ids > BOARD_CPUS || !copy_aux)
		return -EINVAL;
	board = memremap(BOARD_ADDRESS, sizeof(*board), MEMREMAP_WB);
	if (!board)
		return -ENOMEM;

	memset(board, 0, sizeof(*board));
	store_idt(&table);
	for (int vector = 0; vector < GATES; vector++)
		board->gates[vector] = gate_offset((gate_desc *)table.address + vector);
	return register_nmi_handler(NMI_LOCAL, on_nmi, 0, "soft_pt") ?: pt_init();
}
module_init(start);

MODULE_DESCRIPTION("Intel PT over software registers, for the tests of hwtrace");
MODULE_LICENSE("Dual MIT/GPL");
