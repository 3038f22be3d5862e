#include "protocol/coresight/dump.h"

#include <inttypes.h>
#include <unistd.h>

#include "base/file.h"
#include "input/spool.h"
#include "protocol/coresight/frames.h"
#include "protocol/coresight/opencsd.h"
#include "protocol/coresight/streams.h"

/* The start of a packet's line: its offset and its bytes. */
static void etm_dump_bytes(size_t offset, struct bytes packet, FILE *out)
{
	char hex[3 * ETM_MAX_PACKET_SIZE + 1] = "";
	for (size_t i = 0; i < MIN(packet.size, ETM_MAX_PACKET_SIZE); i++) {
		hex[3 * i] = ' ';
		hex[3 * i + 1] = "0123456789abcdef"[packet.data[i] >> 4];
		hex[3 * i + 2] = "0123456789abcdef"[packet.data[i] & 0xf];
	}
	fprintf(out, ".  %08zx: %-48s ", offset, hex);
}

enum {
	HEX_ROW = 16
};

static void print_hex(struct bytes trace, const char *why, FILE *out)
{
	fprintf(out, ". ... no packets are listed: %s\n", why);
	for (size_t offset = 0; offset < trace.size && !ferror(out); offset += HEX_ROW) {
		fprintf(out, ".  %08zx: ", offset);
		for (size_t i = offset; i < MIN(offset + HEX_ROW, trace.size); i++)
			fprintf(out, " %02x", trace.data[i]);
		fputc('\n', out);
	}
}

#ifdef HAVE_OPENCSD

struct lister {
	struct opencsd library;
	ocsd_trace_protocol_t protocol;
	FILE *out;
};

static void print_packet(const void *context, ocsd_datapath_op_t operation, ocsd_trc_index_t offset,
			 const void *packet, uint32_t size, const uint8_t *bytes)
{
	const struct lister *lister = context;
	char text[512] = "";
	if (operation != OCSD_OP_DATA ||
	    lister->library.pkt_str(lister->protocol, packet, text, sizeof(text)) != OCSD_OK)
		return;

	size_t length = strlen(text);
	while (length && strchr("; \n", text[length - 1]))
		length--;
	etm_dump_bytes(offset, (struct bytes){bytes, size}, lister->out);
	fprintf(lister->out, "%.*s\n", (int)length, text);
}

/* After a packet that OpenCSD cannot get past, it starts again at the next sync. */
static void feed(const struct lister *lister, dcd_tree_handle_t tree, struct pager *pager,
		 struct bytes trace)
{
	for (size_t offset = 0; offset < trace.size && !ferror(lister->out);) {
		uint32_t used = 0, size = (uint32_t)MIN(trace.size - offset, 1 << 16);
		pager_note(pager, trace.data + offset);
		ocsd_datapath_resp_t response = lister->library.dt_process_data(
			tree, OCSD_OP_DATA, offset, size, trace.data + offset, &used);
		offset += MAX(used, 1);
		if (!OCSD_DATA_RESP_IS_FATAL(response))
			continue;
		fprintf(lister->out, ". ... sync is lost at 0x%zx\n", offset);
		lister->library.dt_process_data(tree, OCSD_OP_RESET, 0, 0, NULL, NULL);
	}
	lister->library.dt_process_data(tree, OCSD_OP_EOT, 0, 0, NULL, NULL);
}

static struct hwt_error *list_packets(const struct etm_source *source, struct pager *pager,
				      struct bytes trace, FILE *out)
{
	struct lister lister = {
		.protocol = source->protocol == ETM_PTM ? OCSD_PROTOCOL_PTM : OCSD_PROTOCOL_ETMV3,
		.out = out,
	};
	dcd_tree_handle_t tree = NULL;
	struct hwt_error *error = opencsd_load(&lister.library);
	if (error)
		return error;

	opencsd_lock();
	error = opencsd_create_tree(&lister.library, source, OCSD_CREATE_FLG_PACKET_PROC, &tree);
	if (!error &&
	    lister.library.dt_attach_packet_callback(tree, 0, OCSD_C_API_CB_PKT_MON,
						     (void *)print_packet, &lister) != OCSD_OK)
		error = error_no_memory();
	if (!error)
		feed(&lister, tree, pager, trace);
	if (tree)
		lister.library.destroy_dcd_tree(tree);
	opencsd_unlock();
	return error;
}

#else

static struct hwt_error *list_packets(const struct etm_source *source, struct pager *pager,
				      struct bytes trace, FILE *out)
{
	(void)pager;
	(void)trace;
	(void)out;
	return error_new(HWT_ERROR_UNSUPPORTED, "%s needs a build of hwtrace with OpenCSD",
			 etm_protocol_name(source->protocol));
}

#endif

/* ETMv3 and PTM: in OpenCSD's words, and without it in hexadecimal. */
static void etm3_dump(const struct etm_source *source, struct pager *pager, struct bytes trace,
		      FILE *out)
{
	struct hwt_error *error = list_packets(source, pager, trace, out);
	if (error)
		print_hex(trace, error->message, out);
	error_free(error);
}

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

/* ETMv4 and ETE. */
static void etm4_dump(const struct etm_source *source, struct pager *pager, struct bytes trace,
		      FILE *out)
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

enum {
	/* A larger fragment is unframed into a temporary file. */
	MAX_ROOM = 16 << 20
};

struct etm_dump {
	etm_streams_t streams;
	/* Copies of all their fragments, by their place in memory and then by id. */
	VECTOR(struct etm_fragment) fragments;
	/* Room for the largest of them. */
	uint8_t *unframed;
};

static int compare_places(const void *left, const void *right)
{
	const struct etm_fragment *a = left, *b = right;
	return a->bytes.data != b->bytes.data
		       ? COMPARE((uintptr_t)a->bytes.data, (uintptr_t)b->bytes.data)
		       : COMPARE(a->trace_id, b->trace_id);
}

struct hwt_error *etm_dump_open(const struct recording *recording, void **state)
{
	struct etm_dump *dump = *state = calloc(1, sizeof(*dump));
	if (!dump)
		return error_no_memory();

	struct hwt_error *error = etm_find_streams(recording, &dump->streams);
	if (error)
		return error;

	size_t largest = 0;
	vector_for_each(stream, &dump->streams) {
		vector_for_each(fragment, &stream->fragments) {
			largest = MAX(largest, fragment->bytes.size);
			if (!vector_push(&dump->fragments, *fragment))
				return error_no_memory();
		}
	}
	vector_sort(&dump->fragments, compare_places);
	dump->unframed = malloc(MIN(largest, MAX_ROOM) + UNFRAME_MIN_ROOM);
	return dump->unframed ? NULL : error_no_memory();
}

static void print_heading(const struct etm_fragment *fragment, size_t size, FILE *out)
{
	const struct etm_source *source = fragment->source;
	fprintf(out, ". ... CoreSight %s data", etm_protocol_name(source->protocol));
	if (source->cpu >= 0)
		fprintf(out, " of CPU %d", source->cpu);
	if (fragment->framing != FRAMING_NONE)
		fprintf(out, " with ID %#x", fragment->trace_id);
	fprintf(out, ": size %zu bytes", size);
	if (fragment->framing != FRAMING_NONE)
		fprintf(out, " in %zu bytes of %s", fragment->bytes.size,
			etm_framing_name(fragment->framing));
	fprintf(out, " at 0x%" PRIx64 "\n", fragment->file_offset);
}

static void print_trace(const struct etm_fragment *fragment, struct pager *pager,
			struct bytes trace, FILE *out)
{
	const struct etm_source *source = fragment->source;

	print_heading(fragment, trace.size, out);
	if (source->protocol == ETM_V4 || source->protocol == ETM_ETE)
		etm4_dump(source, pager, trace, out);
	else
		etm3_dump(source, pager, trace, out);
}

static struct hwt_error *unframe_to_file(const struct etm_fragment *fragment, uint8_t *room,
					 struct bytes *trace)
{
	int spool;
	struct hwt_error *error = spool_create(&spool);
	if (error)
		return error;

	struct unframer unframer = unframer_of(fragment);
	for (size_t size; !error && (size = unframe(&unframer, room, MAX_ROOM));)
		error = spool_write(spool, (struct bytes){room, size});
	if (!error)
		error = file_map_fd(spool, "a temporary file", trace);
	close(spool);
	return error;
}

static struct hwt_error *print_large_fragment(const struct etm_fragment *fragment, uint8_t *room,
					      FILE *out)
{
	struct bytes trace = {0};
	struct hwt_error *error = unframe_to_file(fragment, room, &trace);
	if (error)
		return error;

	struct pager *pager = pager_new();
	if (pager && pager_add(pager, trace))
		print_trace(fragment, pager, trace, out);
	else
		error = error_no_memory();
	pager_free(pager);
	file_unmap(&trace);
	return error;
}

static struct hwt_error *print_fragment(const struct etm_fragment *fragment, uint8_t *room,
					FILE *out)
{
	struct bytes trace = fragment->bytes;

	if (fragment->framing != FRAMING_NONE) {
		if (trace.size > MAX_ROOM)
			return print_large_fragment(fragment, room, out);
		struct unframer unframer = unframer_of(fragment);
		trace = (struct bytes){room,
				       unframe(&unframer, room, trace.size + UNFRAME_MIN_ROOM)};
	}
	print_trace(fragment, fragment->pager, trace, out);
	return NULL;
}

static size_t first_fragment_from(const struct etm_dump *dump, uintptr_t place)
{
	return vector_count_leading(item, &dump->fragments, (uintptr_t)item->bytes.data < place);
}

struct hwt_error *etm_dump_buffer(const struct recording *recording, void *state,
				  struct bytes buffer, FILE *out)
{
	(void)recording;
	const struct etm_dump *dump = state;
	struct hwt_error *error = NULL;
	size_t end = first_fragment_from(dump, (uintptr_t)buffer.data + buffer.size);
	for (size_t i = first_fragment_from(dump, (uintptr_t)buffer.data); !error && i < end; i++)
		error = print_fragment(&dump->fragments.items[i], dump->unframed, out);
	return error;
}

void etm_dump_warnings(void *state, FILE *out)
{
	const struct etm_dump *dump = state;
	vector_for_each(warning, &dump->streams.warnings)
		fprintf(out, ". ... %s\n", (*warning)->message);
}

void etm_dump_close(void *state)
{
	struct etm_dump *dump = state;
	if (!dump)
		return;

	etm_streams_free(&dump->streams);
	vector_free(&dump->fragments);
	free(dump->unframed);
	free(dump);
}
