/*
 * Parses and prints the packets of Intel PT, as chapter 33 of the Software Developer's Manual,
 * volume 3, has them. The CPU writes only what the code cannot tell: a TNT bit for each conditional
 * branch, a TIP for each indirect one, and a FUP for the place of an interrupt. Addresses are
 * compressed against the last one. Every few KiB a PSB resets that, and is followed by status up to
 * a PSBEND.
 */
#pragma once

#include <stdio.h>

#include "base/compiler.h"
#include "base/pager.h"

/* The order matters: code tests for the ranges of IP, status and timing packets. */
enum pt_packet_type {
	/* No packet begins this way. */
	PT_BAD,
	/* The bytes end inside the packet. */
	PT_CUT,
	PT_PAD,
	PT_TNT,
	PT_TIP,
	PT_TIP_PGE,
	PT_TIP_PGD,
	PT_FUP,
	PT_PSB,
	PT_PSBEND,
	PT_OVF,
	PT_TRACE_STOP,
	PT_MODE_EXEC,
	PT_MODE_TSX,
	PT_PIP,
	PT_VMCS,
	PT_TSC,
	PT_TMA,
	/* It has reserved bits set, and includes the stray byte of erratum SKZ84. */
	PT_CORRUPT_TMA,
	PT_MTC,
	PT_CYC,
	PT_CBR,
	PT_MNT,
	PT_PTW,
	PT_EXSTOP,
	PT_MWAIT,
	PT_PWRE,
	PT_PWRX,
	PT_BBP,
	PT_BIP,
	PT_BEP,
	PT_CFE,
	PT_EVD,
	PT_TRIG,
};

struct pt_packet {
	enum pt_packet_type type;
	uint8_t size;
	/* PTW, EXSTOP, BEP, CFE and TRIG: a FUP follows, and gives the address. */
	bool has_fup;
	/*
	 * IP packets: the compression. TMA: the fast counter. BBP: the size of its items. BIP: the
	 * item's id. CFE and EVD: the type.
	 */
	uint16_t detail;
	/* For TNT, in the form of pt_tnt_bits(). */
	uint64_t payload;
};

enum {
	PT_PSB_SIZE = 16,
	PT_MAX_PACKET_SIZE = 16,
	/* perf pads each buffer with zeros to a multiple of 8 bytes. */
	PT_MAX_BUFFER_PADDING = 7,

	PT_IP_HEADER_MASK = 0x1f,
	PT_TIP_HEADER = 0x0d,
	PT_TIP_PGE_HEADER = 0x11,
	PT_TIP_PGD_HEADER = 0x01,
	PT_MTC_HEADER = 0x59,
	PT_IP_SUPPRESSED = 0,

	PT_MODE_64_BIT = 1,
	PT_MODE_32_BIT = 2,
	PT_MODE_INTERRUPTS_ON = 4,
	PT_TSX_INSIDE = 1,
	PT_TSX_ABORT = 2,
	PT_PIP_NON_ROOT = 1,
};

/* TNT bits are kept oldest first from bit 63 down, and a 1 follows the last of them. */
#define PT_TNT_EMPTY (UINT64_C(1) << 63)

/* `field` is as in the packet, a 1 and then the bits, but moved up by one place. It is above 1. */
static inline uint64_t pt_tnt_bits(uint64_t field)
{
	return (field | 1) << __builtin_clzll(field) << 1;
}

/* The bytes of address in an IP packet with this compression. */
static inline unsigned pt_ip_size(unsigned compression)
{
	return (0x08066420 >> (4 * compression)) & 0xf;
}

/* The full address. Bits of `payload` beyond the packet's are ignored. */
static inline uint64_t pt_expand_ip(unsigned compression, uint64_t payload, uint64_t last_ip)
{
	static const uint64_t masks[8] = {
		[1] = 0xffff, [2] = 0xffffffff, [4] = 0xffffffffffff, [6] = UINT64_MAX};

	if (compression == 3)
		return (uint64_t)((int64_t)(payload << 16) >> 16);
	return (last_ip & ~masks[compression]) | (payload & masks[compression]);
}

static inline bool pt_ip_is_whole(unsigned compression)
{
	return compression == 3 || compression == 6;
}

/* The fast loops skip the parser, and read up to this many bytes of a packet without a check. */
enum {
	PT_PEEK_SIZE = 9
};

/* Whether a header is that of the given kind of IP packet, and of one with an address. */
static ALWAYS_INLINE bool pt_has_address(uint8_t header, uint8_t kind)
{
	enum {
		WITH_ADDRESS = 1 << 1 | 1 << 2 | 1 << 3 | 1 << 4 | 1 << 6
	};

	return (header & PT_IP_HEADER_MASK) == kind && (WITH_ADDRESS >> (header >> 5) & 1);
}

static ALWAYS_INLINE bool pt_is_tip(uint8_t header)
{
	return pt_has_address(header, PT_TIP_HEADER);
}

/* The size of a CYC of up to two bytes that no overflow has cut. 0 for anything else. */
static ALWAYS_INLINE unsigned pt_peek_cyc(const uint8_t *data, uint64_t *cycles)
{
	if ((data[0] & 3) != 3)
		return 0;
	unsigned goes_on = data[0] >> 2 & 1;
	*cycles = data[0] >> 3 | (data[1] << 4 & -goes_on);
	return unlikely(goes_on & (data[1] | (data[2] == 0xf3))) ? 0 : 1 + goes_on;
}

/*
 * Parses the packet at the start of `bytes`, which is not empty. Between BBP and BEP some TNT
 * headers mean BIP: `item_size` tracks that from one call to the next, and starts at 0.
 */
struct pt_packet pt_parse_packet(struct bytes bytes, uint8_t *item_size);

/* Whether the bytes are the start of a PSB, with nothing behind it but a buffer's padding. */
bool pt_is_cut_psb(struct bytes bytes);

/* The first PSB, or NULL. */
const uint8_t *pt_find_psb(struct bytes bytes);

/* Starts at the first PSB, as a ring buffer or a sample can begin in the middle of a packet. */
void pt_dump(struct pager *pager, struct bytes trace, FILE *out);

/* One packet's name and fields, and the end of the line. */
void pt_dump_packet(const struct pt_packet *packet, FILE *out);
