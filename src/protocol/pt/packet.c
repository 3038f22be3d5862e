#include "protocol/pt/packet.h"

#include <inttypes.h>

static const uint8_t psb[PT_PSB_SIZE] = {0x02, 0x82, 0x02, 0x82, 0x02, 0x82, 0x02, 0x82,
					 0x02, 0x82, 0x02, 0x82, 0x02, 0x82, 0x02, 0x82};

static const struct pt_packet bad = {.type = PT_BAD, .size = 1};
static const struct pt_packet cut = {.type = PT_CUT, .size = 1};

/* The packets that begin with 0x02, by their second byte. */
static const struct extended_form {
	uint8_t type, size, payload_start, payload_size;
} extended_forms[256] = {
	[0x03] = {PT_CBR, 4, 2, 2},	      [0x12] = {PT_PTW, 6, 2, 4},
	[0x13] = {PT_CFE, 4, 3, 1},	      [0x22] = {PT_PWRE, 4, 2, 2},
	[0x23] = {PT_PSBEND, 2, 0, 0},	      [0x32] = {PT_PTW, 10, 2, 8},
	[0x33] = {PT_BEP, 2, 0, 0},	      [0x43] = {PT_PIP, 8, 2, 6},
	[0x53] = {PT_EVD, 11, 3, 8},	      [0x62] = {PT_EXSTOP, 2, 0, 0},
	[0x63] = {PT_BBP, 3, 2, 1},	      [0x73] = {PT_TMA, 7, 2, 2},
	[0x82] = {PT_PSB, PT_PSB_SIZE, 0, 0}, [0x83] = {PT_TRACE_STOP, 2, 0, 0},
	[0x92] = {PT_PTW, 6, 2, 4},	      [0xa2] = {PT_PWRX, 7, 2, 5},
	[0xa3] = {PT_TNT, 8, 2, 6},	      [0xb2] = {PT_PTW, 10, 2, 8},
	[0xb3] = {PT_BEP, 2, 0, 0},	      [0xc2] = {PT_MWAIT, 10, 2, 8},
	[0xc3] = {PT_MNT, 11, 3, 8},	      [0xc8] = {PT_VMCS, 7, 2, 5},
	[0xe2] = {PT_EXSTOP, 2, 0, 0},	      [0xf3] = {PT_OVF, 2, 0, 0},
};

/* A header byte and then a payload. */
static ALWAYS_INLINE struct pt_packet parse_plain(struct bytes bytes, enum pt_packet_type type,
						  unsigned payload_size, unsigned detail)
{
	if (bytes.size <= payload_size)
		return cut;
	return (struct pt_packet){.type = type,
				  .size = 1 + payload_size,
				  .detail = detail,
				  .payload = load_le(bytes.data + 1, payload_size)};
}

/* Fills in the fields that lie outside the payload. False if the packet breaks its form. */
static bool finish_extended(struct pt_packet *packet, const uint8_t *data)
{
	switch (packet->type) {
	case PT_PSB:
		return !memcmp(data, psb, sizeof(psb));
	case PT_MNT:
		return data[2] == 0x88;
	case PT_TNT:
		if (!packet->payload)
			return false;
		packet->payload = pt_tnt_bits(packet->payload << 1);
		break;
	case PT_TMA:
		packet->detail = load_le(data + 5, 2);
		break;
	case PT_PTW:
	case PT_EXSTOP:
	case PT_BEP:
		packet->has_fup = data[1] & 0x80;
		break;
	case PT_BBP:
		packet->detail = data[2] & 0x80 ? 4 : 8;
		packet->payload &= 0x1f;
		break;
	case PT_CFE:
		packet->has_fup = data[2] & 0x80;
		packet->detail = data[2] & 0x1f;
		break;
	case PT_EVD:
		packet->detail = data[2] & 0x3f;
		break;
	default:
		break;
	}
	return true;
}

static struct pt_packet parse_extended(struct bytes bytes)
{
	if (bytes.size < 2)
		return cut;
	const struct extended_form *form = &extended_forms[bytes.data[1]];
	if (form->type == PT_BAD)
		return bad;
	if (bytes.size < form->size)
		return cut;
	if (form->type == PT_TMA && (bytes.data[4] || bytes.data[6] > 1))
		return parse_plain(bytes, PT_CORRUPT_TMA, form->size, 0);

	struct pt_packet packet = {
		.type = form->type,
		.size = form->size,
		.payload = load_le(bytes.data + form->payload_start, form->payload_size),
	};
	return finish_extended(&packet, bytes.data) ? packet : bad;
}

static struct pt_packet parse_cyc(struct bytes bytes)
{
	struct pt_packet packet = {.type = PT_CYC, .size = 1, .payload = bytes.data[0] >> 3};

	bool more = bytes.data[0] & 4;
	for (unsigned shift = 5; more; shift += 7) {
		if (shift >= 64)
			return bad;
		if (packet.size == bytes.size)
			return cut;
		uint8_t byte = bytes.data[packet.size++];
		packet.payload |= (uint64_t)(byte >> 1) << shift;
		more = byte & 1;
	}
	return packet;
}

static struct pt_packet parse_ip(struct bytes bytes, enum pt_packet_type type)
{
	unsigned compression = bytes.data[0] >> 5;
	if (compression == 5 || compression == 7)
		return bad;

	unsigned size = pt_ip_size(compression);
	if (unlikely(bytes.size < PT_PEEK_SIZE))
		return parse_plain(bytes, type, size, compression);

	/* A load of a size that varies would go through memory, and stall. */
	struct pt_packet packet = parse_plain(bytes, type, sizeof(uint64_t), compression);
	packet.size = 1 + size;
	packet.payload &= ~(UINT64_MAX << 4 * size << 4 * size);
	return packet;
}

static struct pt_packet parse_mode(struct bytes bytes)
{
	if (bytes.size < 2)
		return cut;
	unsigned leaf = bytes.data[1] >> 5;
	if (leaf > 1 || (bytes.data[1] & 3) == 3)
		return bad;
	return (struct pt_packet){.type = leaf ? PT_MODE_TSX : PT_MODE_EXEC,
				  .size = 2,
				  .payload = bytes.data[1] & 0x1f};
}

/* Its second byte says whether a FUP follows, and whether it ends in an instruction count. */
static struct pt_packet parse_trig(struct bytes bytes)
{
	if (bytes.size < 2)
		return cut;
	struct pt_packet packet = parse_plain(bytes, PT_TRIG, bytes.data[1] & 0x40 ? 4 : 2, 0);
	packet.has_fup = bytes.data[1] & 0x80;
	return packet;
}

static struct pt_packet parse_odd_header(struct bytes bytes)
{
	switch (bytes.data[0] & PT_IP_HEADER_MASK) {
	case PT_TIP_HEADER:
		return parse_ip(bytes, PT_TIP);
	case PT_TIP_PGE_HEADER:
		return parse_ip(bytes, PT_TIP_PGE);
	case PT_TIP_PGD_HEADER:
		return parse_ip(bytes, PT_TIP_PGD);
	case 0x1d:
		return parse_ip(bytes, PT_FUP);
	default:
		break;
	}
	switch (bytes.data[0]) {
	case 0x19:
		return parse_plain(bytes, PT_TSC, 7, 0);
	case PT_MTC_HEADER:
		return parse_plain(bytes, PT_MTC, 1, 0);
	case 0x99:
		return parse_mode(bytes);
	case 0xd9:
		return parse_trig(bytes);
	default:
		return bad;
	}
}

static struct pt_packet parse(struct bytes bytes, unsigned item_size)
{
	uint8_t header = bytes.data[0];

	if ((header & 3) == 3)
		return parse_cyc(bytes);
	if (header & 1)
		return parse_odd_header(bytes);
	if (header == 0)
		return (struct pt_packet){.type = PT_PAD, .size = 1};
	if (header == 2)
		return parse_extended(bytes);
	if (item_size && (header & 7) == 4)
		return parse_plain(bytes, PT_BIP, item_size, header >> 3);
	return (struct pt_packet){.type = PT_TNT, .size = 1, .payload = pt_tnt_bits(header)};
}

static bool may_occur_in_block(enum pt_packet_type type)
{
	switch (type) {
	case PT_BAD:
	case PT_CUT:
	case PT_PAD:
	case PT_BIP:
	case PT_FUP:
	case PT_TSC:
	case PT_TMA:
	case PT_CORRUPT_TMA:
	case PT_MTC:
	case PT_CYC:
	case PT_CBR:
	case PT_MNT:
	case PT_EXSTOP:
	case PT_PWRE:
	case PT_PWRX:
		return true;
	default:
		return false;
	}
}

struct pt_packet pt_parse_packet(struct bytes bytes, uint8_t *item_size)
{
	struct pt_packet packet = parse(bytes, *item_size);

	if (packet.type == PT_BBP)
		*item_size = packet.detail;
	else if (*item_size && !may_occur_in_block(packet.type))
		*item_size = 0;
	return packet;
}

bool pt_is_cut_psb(struct bytes bytes)
{
	size_t size = bytes.size;

	while (size && bytes.size - size < PT_MAX_BUFFER_PADDING && !bytes.data[size - 1])
		size--;
	/* Many packets begin with a PSB's first byte. */
	return size > 1 && size < PT_PSB_SIZE && !memcmp(bytes.data, psb, size);
}

const uint8_t *pt_find_psb(struct bytes bytes)
{
	if (bytes.size < PT_PSB_SIZE)
		return NULL;
	const uint8_t *found = memmem(bytes.data, bytes.size, psb, sizeof(psb));
	if (!found)
		return NULL;

	/*
	 * The packet before can end in the same two bytes, so the PSB is the end of the pattern.
	 * Two PSBs never touch, as a PSBEND lies between them.
	 */
	const uint8_t *end = bytes.data + bytes.size;
	while (end - found >= PT_PSB_SIZE + 2 && !memcmp(found + PT_PSB_SIZE, psb, 2))
		found += 2;
	return found;
}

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
	const uint8_t *found = pager_search(
		pager, (struct bytes){trace.data + offset, trace.size - offset}, pt_find_psb);
	size_t next = found ? (size_t)(found - trace.data) : trace.size;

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
