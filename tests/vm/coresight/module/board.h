/*
 * The registers of the arm64 guest's trace hardware. They are plain RAM that the guest's kernel is
 * not given: its drivers map them as they would a device, and the plugin answers each store. Those
 * of the trace units and the ETRs are where Arm's manuals put them. The mailbox is our own, for
 * what a CPU keeps in system registers, which a plugin cannot see. coresight_guest.py has the same
 * layout.
 */
#pragma once

#include <linux/types.h>

enum {
	BOARD_CPUS = 8,
	BOARD_ETRS = 2,
	BOARD_PAGE = 4096,
};

#define BOARD_RAM 0x40000000ULL
#define BOARD_REGISTERS 0x7fe00000ULL

/* Indexes of 32-bit words in a trace unit's page. */
enum {
	TRCPRGCTLR = 0x004 / 4,
	TRCSTATR = 0x00c / 4,
	TRCCONFIGR = 0x010 / 4,
	TRCSYNCPR = 0x034 / 4,
	TRCCCCTLR = 0x038 / 4,
	TRCTRACEIDR = 0x040 / 4,
	TRCVICTLR = 0x080 / 4,
	TRCVIIECTLR = 0x084 / 4,
	TRCIDR8 = 0x180 / 4,
	TRCIDR0 = 0x1e0 / 4,
	TRCIDR1 = 0x1e4 / 4,
	TRCIDR2 = 0x1e8 / 4,
	TRCACVR0 = 0x400 / 4,
	/* Not Arm's: the number of the ETR that the unit is wired to. */
	UNIT_WIRING = 0xe00 / 4,
	TRCAUTHSTATUS = 0xfb8 / 4,
	TRCDEVARCH = 0xfbc / 4,
};

enum {
	CONFIG_BRANCH_BROADCAST = 1 << 3,
	CONFIG_CYCLE_COUNTS = 1 << 4,
	CONFIG_CONTEXT_ID = 1 << 6,
	CONFIG_TIMESTAMPS = 1 << 11,
	CONFIG_RETURN_STACK = 1 << 12,
	VIEW_EXCLUDES_USER = 1 << 20,
	VIEW_EXCLUDES_KERNEL = 1 << 21,
};

/* A CPU's own buffer. Like a TRBE, it takes bare trace until it reaches its limit. */
struct trace_buffer {
	/* The address of an array that has the address of each page. */
	__u64 pages;
	__u32 write, limit;
	__u32 enabled;
};

struct mailbox {
	/* VBAR_EL1. */
	__u64 vectors;
	/* A store to `frequency` says that the generic timer has just had this count. */
	__u64 count;
	__u32 frequency;
	/* What each CPU will next write to CONTEXTIDR_EL1. */
	__u32 next_thread[BOARD_CPUS];
	struct trace_buffer buffers[BOARD_CPUS];
};

struct board {
	__u32 units[BOARD_CPUS][BOARD_PAGE / 4];
	__u32 etrs[BOARD_ETRS][BOARD_PAGE / 4];
	struct mailbox mailbox;
};
