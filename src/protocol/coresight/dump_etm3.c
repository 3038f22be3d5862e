#include "base/error.h"
#include "protocol/coresight/dump_packets.h"
#include "protocol/coresight/opencsd.h"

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

void etm3_dump(const struct etm_source *source, struct pager *pager, struct bytes trace, FILE *out)
{
	struct hwt_error *error = list_packets(source, pager, trace, out);
	if (error)
		print_hex(trace, error->message, out);
	error_free(error);
}
