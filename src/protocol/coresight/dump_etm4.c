#include <inttypes.h>

#include "base/compiler.h"
#include "protocol/coresight/dump_packets.h"
#include "protocol/coresight/packet.h"

static const char *const names[] = {
	[ETM_BAD] = "Bad packet!",
	[ETM_CUT] = "Cut packet!",
	[ETM_ASYNC] = "ASYNC",
	[ETM_TRACE_INFO] = "TRACE_INFO",
	[ETM_TRACE_ON] = "TRACE_ON",
	[ETM_DISCARD] = "DISCARD",
	[ETM_OVERFLOW] = "OVERFLOW",
	[ETM_IGNORE] = "IGNORE",
	[ETM_TIMESTAMP] = "TIMESTAMP",
	[ETM_TIMESTAMP_MARKER] = "TIMESTAMP_MARKER",
	[ETM_CYCLE_COUNT] = "CYCLE_COUNT",
	[ETM_EVENT] = "EVENT",
	[ETM_INSTRUMENTATION] = "INSTRUMENTATION",
	[ETM_ATOMS] = "ATOMS",
	[ETM_ADDRESS] = "ADDRESS",
	[ETM_CONTEXT] = "CONTEXT",
	[ETM_SOURCE_ADDRESS] = "SOURCE_ADDRESS",
	[ETM_Q] = "Q",
	[ETM_EXCEPTION] = "EXCEPTION",
	[ETM_EXCEPTION_RETURN] = "EXCEPTION_RETURN",
	[ETM_FUNCTION_RETURN] = "FUNCTION_RETURN",
	[ETM_RESET] = "RESET",
	[ETM_TRANSACTION_START] = "TRANSACTION_START",
	[ETM_TRANSACTION_COMMIT] = "TRANSACTION_COMMIT",
	[ETM_TRANSACTION_FAIL] = "TRANSACTION_FAIL",
	[ETM_COMMIT] = "COMMIT",
	[ETM_CANCEL] = "CANCEL",
	[ETM_CONDITION] = "CONDITION",
	[ETM_DATA_SYNC] = "DATA_SYNC",
};

void etm_dump_bytes(size_t offset, struct bytes packet, FILE *out)
{
	char hex[3 * ETM_MAX_PACKET_SIZE + 1] = "";
	for (size_t i = 0; i < MIN(packet.size, ETM_MAX_PACKET_SIZE); i++) {
		hex[3 * i] = ' ';
		hex[3 * i + 1] = "0123456789abcdef"[packet.data[i] >> 4];
		hex[3 * i + 2] = "0123456789abcdef"[packet.data[i] & 0xf];
	}
	fprintf(out, ".  %08zx: %-48s ", offset, hex);
}

static void print_atoms(uint32_t atoms, FILE *out)
{
	fputc(' ', out);
	for (; atoms > ETM_NO_ATOMS; atoms >>= 1)
		fputc(atoms & 1 ? 'E' : 'N', out);
}

static void print_context(const struct etm_context *context, FILE *out)
{
	fprintf(out, " EL%u %s %s", context->level, context->is_64_bit ? "AArch64" : "AArch32",
		context->non_secure ? "non-secure" : "secure");
	if (context->has_vmid)
		fprintf(out, " vmid %u", context->vmid);
	if (context->has_context_id)
		fprintf(out, " id %u", context->context_id);
}

static void print_exception(const struct etm_source *source, const struct etm_packet *packet,
			    FILE *out)
{
	static const char *const causes[] = {
		[0] = "reset",	     [1] = "debug halt",   [2] = "call",
		[3] = "trap",	     [4] = "system error", [6] = "instruction debug",
		[7] = "data debug",  [10] = "alignment",   [11] = "instruction fault",
		[12] = "data fault", [14] = "IRQ",	   [15] = "FIQ",
	};
	fprintf(out, " %u", packet->count);
	if (source->profile != ARM_PROFILE_M && packet->count < ARRAY_SIZE(causes) &&
	    causes[packet->count])
		fprintf(out, " (%s)", causes[packet->count]);
	if (packet->at_target)
		fputs(" at a branch target", out);
}

static void print_trace_info(const struct etm_parser *parser, const struct etm_packet *packet,
			     FILE *out)
{
	if (packet->count)
		fprintf(out, " uncommitted %u", packet->count);
	if (parser->cycle_threshold)
		fprintf(out, " cycle threshold %u", parser->cycle_threshold);
	if (packet->in_transaction)
		fputs(" in a transaction", out);
}

static void print_own_fields(const struct etm_parser *parser, const struct etm_packet *packet,
			     FILE *out)
{
	switch (packet->type) {
	case ETM_TRACE_INFO:
		print_trace_info(parser, packet, out);
		break;
	case ETM_TIMESTAMP:
		fprintf(out, " 0x%" PRIx64, packet->value);
		break;
	case ETM_CYCLE_COUNT:
		if (packet->count)
			fprintf(out, " commit %u", packet->count);
		break;
	case ETM_EVENT:
		fprintf(out, " 0x%x", packet->count);
		break;
	case ETM_INSTRUMENTATION:
		fprintf(out, " EL%u 0x%" PRIx64, packet->context.level, packet->value);
		break;
	case ETM_EXCEPTION:
		print_exception(parser->source, packet, out);
		break;
	case ETM_Q:
	case ETM_COMMIT:
	case ETM_CANCEL:
		fprintf(out, " %u%s", packet->count, packet->mispredict ? " mispredict" : "");
		break;
	default:
		break;
	}
}

static void print_fields(const struct etm_parser *parser, const struct etm_packet *packet,
			 FILE *out)
{
	if (packet->atoms > ETM_NO_ATOMS)
		print_atoms(packet->atoms, out);
	print_own_fields(parser, packet, out);
	if (packet->has_address)
		fprintf(out, " 0x%" PRIx64 "%s", packet->value, packet->thumb ? " T32" : "");
	if (packet->has_context)
		print_context(&packet->context, out);
	if (packet->has_cycles)
		fprintf(out, " cycles %u", packet->cycles);
}

void etm4_dump_packet(const struct etm_parser *parser, const struct etm_packet *packet, FILE *out)
{
	fputs(names[packet->type], out);
	if (packet->type != ETM_BAD && packet->type != ETM_CUT)
		print_fields(parser, packet, out);
	fputc('\n', out);
}

/* Says how much is passed over, and returns the offset of the next A-sync or of the end. */
static size_t skip_to_async(struct pager *pager, struct bytes trace, size_t offset, FILE *out)
{
	const uint8_t *async = pager_search(
		pager, (struct bytes){trace.data + offset, trace.size - offset}, etm_find_async);
	size_t next = async ? (size_t)(async - trace.data) : trace.size;

	if (next > offset)
		fprintf(out, ". ... %zu bytes out of sync at 0x%zx\n", next - offset, offset);
	return next;
}

void etm4_dump(const struct etm_source *source, struct pager *pager, struct bytes trace, FILE *out)
{
	struct etm_parser parser = etm_parser_for(source);
	for (size_t offset = skip_to_async(pager, trace, 0, out);
	     offset < trace.size && !ferror(out);) {
		struct bytes rest = {trace.data + offset, trace.size - offset};
		struct etm_packet packet = etm_parse_packet(&parser, rest);
		bool whole = packet.type != ETM_BAD && packet.type != ETM_CUT;

		pager_note(pager, rest.data);
		etm_dump_bytes(offset, (struct bytes){rest.data, packet.size}, out);
		etm4_dump_packet(&parser, &packet, out);
		offset += packet.size;
		if (!whole)
			offset = skip_to_async(pager, trace, offset, out);
	}
}
