#include "protocol/pt/dump.h"

#include <inttypes.h>

#include "protocol/pt/packet.h"

static const char *const names[] = {
	[PT_BAD] = "Bad packet!",
	[PT_CUT] = "Bad packet!",
	[PT_PAD] = "PAD",
	[PT_TNT] = "TNT",
	[PT_TIP] = "TIP",
	[PT_TIP_PGE] = "TIP.PGE",
	[PT_TIP_PGD] = "TIP.PGD",
	[PT_FUP] = "FUP",
	[PT_PSB] = "PSB",
	[PT_PSBEND] = "PSBEND",
	[PT_OVF] = "OVF",
	[PT_TRACE_STOP] = "TraceSTOP",
	[PT_MODE_EXEC] = "MODE.Exec",
	[PT_MODE_TSX] = "MODE.TSX",
	[PT_PIP] = "PIP",
	[PT_VMCS] = "VMCS",
	[PT_TSC] = "TSC",
	[PT_TMA] = "TMA",
	[PT_CORRUPT_TMA] = "TMA (corrupt)",
	[PT_MTC] = "MTC",
	[PT_CYC] = "CYC",
	[PT_CBR] = "CBR",
	[PT_MNT] = "MNT",
	[PT_PTW] = "PTWRITE",
	[PT_EXSTOP] = "EXSTOP",
	[PT_MWAIT] = "MWAIT",
	[PT_PWRE] = "PWRE",
	[PT_PWRX] = "PWRX",
	[PT_BBP] = "BBP",
	[PT_BIP] = "BIP",
	[PT_BEP] = "BEP",
	[PT_CFE] = "CFE",
	[PT_EVD] = "EVD",
	[PT_TRIG] = "TRIG",
};

static unsigned field(uint64_t value, unsigned low_bit, unsigned width)
{
	return (value >> low_bit) & ((1U << width) - 1);
}

static void print_tnt(uint64_t bits, FILE *out)
{
	int count = 0;

	fputc(' ', out);
	for (; bits != PT_TNT_EMPTY; bits <<= 1, count++)
		fputc(bits >> 63 ? 'T' : 'N', out);
	fprintf(out, " (%d)", count);
}

static void print_fields(const struct pt_packet *packet, FILE *out)
{
	uint64_t value = packet->payload;

	switch (packet->type) {
	case PT_TNT:
		print_tnt(value, out);
		break;
	case PT_TIP:
	case PT_TIP_PGE:
	case PT_TIP_PGD:
	case PT_FUP:
		if (packet->detail == PT_IP_SUPPRESSED)
			fputs(" no ip", out);
		else
			fprintf(out, " 0x%" PRIx64, value);
		break;
	case PT_VMCS:
	case PT_TSC:
	case PT_MTC:
	case PT_CYC:
	case PT_CBR:
	case PT_MNT:
		fprintf(out, " 0x%" PRIx64, value);
		break;
	case PT_TMA:
		fprintf(out, " CTC 0x%" PRIx64 " FC 0x%x", value, packet->detail);
		break;
	case PT_MODE_EXEC:
		fprintf(out, " IF:%u %d", field(value, 2, 1),
			value & PT_MODE_64_BIT	 ? 64
			: value & PT_MODE_32_BIT ? 32
						 : 16);
		break;
	case PT_MODE_TSX:
		fprintf(out, " TXAbort:%u InTX:%u", field(value, 1, 1), field(value, 0, 1));
		break;
	case PT_PIP:
		fprintf(out, " 0x%" PRIx64 " (NR=%u)", value >> 1, field(value, 0, 1));
		break;
	case PT_PTW:
	case PT_TRIG:
		fprintf(out, " 0x%" PRIx64 " IP:%d", value, packet->has_fup);
		break;
	case PT_EXSTOP:
	case PT_BEP:
		fprintf(out, " IP:%d", packet->has_fup);
		break;
	case PT_MWAIT:
		fprintf(out, " 0x%" PRIx64 " Hints 0x%x Extensions 0x%x", value, field(value, 0, 8),
			field(value, 32, 2));
		break;
	case PT_PWRE:
		fprintf(out, " 0x%" PRIx64 " HW:%u CState:%u Sub-CState:%u", value,
			field(value, 7, 1), field(value, 12, 4), field(value, 8, 4));
		break;
	case PT_PWRX:
		fprintf(out, " 0x%" PRIx64 " Last CState:%u Deepest CState:%u Wake Reason 0x%x",
			value, field(value, 4, 4), field(value, 0, 4), field(value, 8, 4));
		break;
	case PT_BBP:
		fprintf(out, " SZ %u-byte Type 0x%" PRIx64, packet->detail, value);
		break;
	case PT_BIP:
		fprintf(out, " ID 0x%02x Value 0x%" PRIx64, packet->detail, value);
		break;
	case PT_CFE:
		fprintf(out, " IP:%d Type 0x%02x Vector 0x%" PRIx64, packet->has_fup,
			packet->detail, value);
		break;
	case PT_EVD:
		fprintf(out, " Type 0x%02x Payload 0x%" PRIx64, packet->detail, value);
		break;
	default:
		break;
	}
}

void pt_dump_packet(const struct pt_packet *packet, FILE *out)
{
	fputs(names[packet->type], out);
	print_fields(packet, out);
	fputc('\n', out);
}

static void print_packet(const struct pt_packet *packet, struct bytes trace, size_t offset,
			 FILE *out)
{
	char hex[3 * PT_MAX_PACKET_SIZE + 1] = "";
	for (size_t i = 0; i < packet->size; i++) {
		hex[3 * i] = ' ';
		hex[3 * i + 1] = "0123456789abcdef"[trace.data[offset + i] >> 4];
		hex[3 * i + 2] = "0123456789abcdef"[trace.data[offset + i] & 0xf];
	}
	fprintf(out, ".  %08zx: %-48s ", offset, hex);
	pt_dump_packet(packet, out);
}

/* Says how much is passed over, and returns the offset of the next PSB or of the end. */
static size_t skip_to_psb(struct pager *pager, struct bytes trace, size_t offset, FILE *out)
{
	const uint8_t *psb = pager_search(
		pager, (struct bytes){trace.data + offset, trace.size - offset}, pt_find_psb);
	size_t next = psb ? (size_t)(psb - trace.data) : trace.size;

	if (next > offset)
		fprintf(out, ". ... %zu bytes out of sync at %#zx\n", next - offset, offset);
	return next;
}

void pt_dump(struct pager *pager, struct bytes trace, FILE *out)
{
	fprintf(out, ". ... Intel Processor Trace data: size %zu bytes\n", trace.size);
	if (!trace.size)
		return;

	uint8_t item_size = 0;
	for (size_t offset = skip_to_psb(pager, trace, 0, out);
	     offset < trace.size && !ferror(out);) {
		struct bytes rest = {trace.data + offset, trace.size - offset};
		struct pt_packet packet = pt_parse_packet(rest, &item_size);

		/* A line holds a run of padding. */
		while (packet.type == PT_PAD && packet.size < PT_MAX_PACKET_SIZE &&
		       packet.size < rest.size && !rest.data[packet.size])
			packet.size++;

		pager_note(pager, rest.data);
		print_packet(&packet, trace, offset, out);
		offset += packet.size;
		if (packet.type == PT_BAD || packet.type == PT_CUT)
			offset = skip_to_psb(pager, trace, offset, out);
	}
}
