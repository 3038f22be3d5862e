/*
 * SPDX-License-Identifier: MIT OR GPL-2.0-only
 *
 * The page that the guest's module shares with the plugin in QEMU. It holds each CPU's Intel PT
 * registers, which the driver in the module programs and the plugin obeys.
 */
#pragma once

#ifdef __KERNEL__
#include <linux/types.h>
#else
#include <stdint.h>
#endif

enum {
	/* The kernel's command line keeps this physical page from all other use. */
	BOARD_ADDRESS = 0x30000000,
	BOARD_CPUS = 8,
	GATES = 256,
	ADDRESS_RANGES = 2,

	/* As the operand of an eight-byte NOP, this has the plugin look at `wants_power`. */
	DOORBELL = 0x21747768,

	/* The guest is slow, and so is its crystal. TMA could not count to more than 511. */
	TSC_A_CRYSTAL_TICK = 250,
	BUS_RATIO = 26,
};

/* IA32_RTIT_CTL and its kin. */
struct registers {
	uint64_t control, status, output_base, output_mask, cr3_match;
	/* The first and the last address of each. */
	uint64_t ranges[ADDRESS_RANGES][2];
	/* The bit of IA32_PERF_GLOBAL_STATUS that says that an NMI is for the trace. */
	uint64_t interrupting;
};

struct board {
	/* Without power, the plugin instruments nothing but the doorbell. */
	uint64_t wants_power, has_power;
	/* The handlers of the interrupt descriptor table. */
	uint64_t gates[GATES];
	struct registers cpus[BOARD_CPUS];
};
