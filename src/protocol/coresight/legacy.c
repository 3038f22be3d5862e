#include "protocol/coresight/legacy.h"

#include "protocol/coresight/frames.h"
#include "protocol/coresight/opencsd.h"

#ifdef HAVE_OPENCSD

/* Small, as OpenCSD cannot be stopped when the batch is full. */
enum {
	FEED_SIZE = 256
};

struct legacy_walker {
	struct opencsd library;
	dcd_tree_handle_t tree;
	struct etm_path *path;
	struct unframer unframer;
	uint32_t fed;
	/* OpenCSD has found its first sync, so losing it is a fault. */
	bool synchronized;
	/* The core runs Jazelle or ThumbEE, which OpenCSD does not follow. */
	bool in_other_isa;
	/* The one whose code OpenCSD may have in its cache. */
	space_t space;
};

static struct bytes code_at(const struct etm_path *path, uint64_t address)
{
	const struct mapping *mapping =
		history_mapping(path->setup->inputs.history, etm_path_space(path), address);
	return mapping ? mapping_code(mapping, address) : (struct bytes){0};
}

static uint32_t read_code(const void *context, ocsd_vaddr_t address, ocsd_mem_space_acc_t space,
			  uint32_t wanted, uint8_t *out)
{
	enum {
		WORD = 4
	};
	struct etm_path *path = ((const struct legacy_walker *)context)->path;
	struct bytes code = code_at(path, address);

	(void)space;
	if (!code.size && etm_path_seek_mapping(path, address))
		code = code_at(path, address);
	if (!code.size)
		return 0;

	/* It wants a whole word even for a Thumb instruction that is the image's last halfword. */
	uint32_t size = MIN(wanted, MAX(code.size, WORD));
	memset(out, 0, size);
	memcpy(out, code.data, MIN(size, code.size));
	return size;
}

static bool offer_code(struct legacy_walker *walker)
{
	walker->space = etm_path_space(walker->path);
	return walker->library.dt_add_callback_mem_acc(walker->tree, 0, UINT64_MAX,
						       OCSD_MEM_SPACE_ANY, read_code,
						       walker) == OCSD_OK;
}

/* OpenCSD caches code by its address alone, until the callback that gave it is removed. */
static void follow_address_space(struct legacy_walker *walker)
{
	if (walker->space == etm_path_space(walker->path))
		return;
	walker->library.dt_remove_mem_acc(walker->tree, 0, OCSD_MEM_SPACE_ANY);
	if (!offer_code(walker))
		walker->path->flow.graph->out_of_memory = true;
}

static void lose_sync(struct legacy_walker *walker)
{
	if (walker->synchronized)
		etm_path_fault(walker->path, FAULT_BAD_PACKET);
	else
		etm_path_break(walker->path);
	walker->synchronized = false;
}

static void arrive(struct etm_path *path, uint64_t address, ocsd_isa their_isa)
{
	enum isa isa = their_isa == ocsd_isa_thumb2 ? ISA_T32 : ISA_A32;

	if (path->place != ETM_IN_CODE || etm_path_address(path) != address ||
	    path->flow.block->isa != isa)
		etm_path_go_to(path, address, isa);
}

static void take_range(struct etm_path *path, const ocsd_generic_trace_elem *range)
{
	bool taken = range->last_instr_exec && (range->last_i_type == OCSD_INSTR_BR ||
						range->last_i_type == OCSD_INSTR_BR_INDIRECT);
	uint64_t end = range->en_addr - (taken ? range->last_instr_sz : 0);

	arrive(path, range->st_addr, range->isa);
	if (!etm_path_run_to(path, end, true) || !taken || !etm_path_read(path))
		return;
	if (block_end(path->flow.block) == range->en_addr)
		etm_path_finish_block(path, true);
	else
		etm_path_run_to(path, range->en_addr, true);
}

static enum exception_class classify_exception(const struct etm_source *source, uint32_t number)
{
	enum {
		CALL = 10,
		/* Debug halt, asynchronous abort, reset, IRQ and FIQ. */
		ASYNC = 1 << 1 | 1 << 4 | 1 << 8 | 1 << 14 | 1 << 15,
		M_CALL = 11,
		/* Usage, memory management, hard and bus faults. */
		M_SYNC = 1 << 9 | 1 << 13 | 1 << 19 | 1 << 21,
	};
	bool is_m = source->profile == ARM_PROFILE_M;
	uint32_t bit = number < 32 ? 1U << number : 0;

	if (number == (is_m ? M_CALL : CALL))
		return EXCEPTION_CALL;
	return (is_m ? !(bit & M_SYNC) : bit & ASYNC) ? EXCEPTION_ASYNC : EXCEPTION_SYNC;
}

static const char *name_fault(const struct etm_source *source, uint32_t number)
{
	static const char *const names[][22] = {
		{[9] = "undefined instruction", [11] = "prefetch abort", [12] = "data abort"},
		{[9] = "UsageFault",
		 [13] = "MemManage fault",
		 [19] = "HardFault",
		 [21] = "BusFault"},
	};
	return number < ARRAY_SIZE(*names) ? names[source->profile == ARM_PROFILE_M][number] : NULL;
}

static void take_exception(struct etm_path *path, const ocsd_generic_trace_elem *exception)
{
	const struct etm_source *source = path->fragment->source;
	uint32_t number = exception->exception_number;

	if (path->place == ETM_AWAITING_TARGET && exception->excep_ret_addr)
		etm_path_go_to(path, exception->en_addr, path->flow.block->isa);
	etm_path_take_exception(path,
				(struct etm_exception){classify_exception(source, number),
						       name_fault(source, number)},
				etm_path_address(path));
}

static void take_missing_code(struct etm_path *path, uint64_t address)
{
	etm_path_go_to(path, address, ISA_A32);
	if (etm_path_read(path))
		etm_path_fault(path, FAULT_NO_CODE);
}

static ocsd_datapath_resp_t take_element(const void *context, ocsd_trc_index_t index, uint8_t id,
					 const ocsd_generic_trace_elem *element)
{
	struct legacy_walker *walker = (struct legacy_walker *)context;
	struct etm_path *path = walker->path;

	(void)index;
	(void)id;
	switch (element->elem_type) {
	case OCSD_GEN_TRC_ELEM_INSTR_RANGE:
		take_range(path, element);
		break;
	case OCSD_GEN_TRC_ELEM_ADDR_NACC:
		take_missing_code(path, element->st_addr);
		break;
	case OCSD_GEN_TRC_ELEM_EXCEPTION:
		take_exception(path, element);
		break;
	case OCSD_GEN_TRC_ELEM_EXCEPTION_RET:
		etm_path_return_from_exception(path);
		break;
	case OCSD_GEN_TRC_ELEM_PE_CONTEXT:
		etm_path_context(
			path, -1,
			element->context.ctxt_id_valid ? &element->context.context_id : NULL, NULL);
		break;
	case OCSD_GEN_TRC_ELEM_TIMESTAMP:
		etm_path_timestamp(path, element->timestamp);
		break;
	case OCSD_GEN_TRC_ELEM_TRACE_ON:
		if (element->trace_on_reason == TRACE_ON_OVERFLOW)
			etm_path_fault(path, FAULT_OVERFLOW);
		else
			etm_path_break(path);
		break;
	case OCSD_GEN_TRC_ELEM_NO_SYNC:
		/* This is all that PTM's decoder says of a bad packet. */
		lose_sync(walker);
		return OCSD_RESP_CONT;
	default:
		break;
	}
	walker->synchronized = true;
	follow_address_space(walker);
	return OCSD_RESP_CONT;
}

/* PTM's decoder passes over such code without a word, so only its packets tell of it. */
static void watch_ptm_packet(const void *context, ocsd_datapath_op_t operation,
			     ocsd_trc_index_t index, const void *packet, uint32_t size,
			     const uint8_t *bytes)
{
	struct legacy_walker *walker = (struct legacy_walker *)context;

	(void)index;
	(void)size;
	(void)bytes;
	if (operation != OCSD_OP_DATA)
		return;

	ocsd_isa isa = ((const ocsd_ptm_pkt *)packet)->curr_isa;
	bool was_in_other = walker->in_other_isa;
	walker->in_other_isa = isa == ocsd_isa_jazelle || isa == ocsd_isa_tee;
	if (was_in_other)
		etm_path_break(walker->path);
	else if (walker->in_other_isa)
		flow_loss(&walker->path->flow, LOSS_UNFOLLOWED);
}

static bool watch_packets(struct legacy_walker *walker)
{
	return walker->path->fragment->source->protocol != ETM_PTM ||
	       walker->library.dt_attach_packet_callback(walker->tree, 0, OCSD_C_API_CB_PKT_MON,
							 (void *)watch_ptm_packet,
							 walker) == OCSD_OK;
}

static void destroy_tree(struct legacy_walker *walker)
{
	opencsd_lock();
	if (walker->tree)
		walker->library.destroy_dcd_tree(walker->tree);
	opencsd_unlock();
	walker->tree = NULL;
}

/* Only there in a build with LeakSanitizer. */
__attribute__((weak)) void __lsan_disable(void);
__attribute__((weak)) void __lsan_enable(void);

/* OpenCSD 1.3 loses the 32 bytes that it allocates for this, and offers no way to free them. */
static bool listen_to_tree(struct legacy_walker *walker)
{
	if (__lsan_disable)
		__lsan_disable();
	ocsd_err_t status =
		walker->library.dt_set_gen_elem_outfn(walker->tree, take_element, walker);
	if (__lsan_enable)
		__lsan_enable();
	return status == OCSD_OK;
}

struct hwt_error *legacy_start(struct legacy_walker **result, struct etm_path *path)
{
	if (!*result && !(*result = calloc(1, sizeof(**result))))
		return error_no_memory();

	struct legacy_walker *walker = *result;
	const struct opencsd *library = &walker->library;
	destroy_tree(walker);
	*walker = (struct legacy_walker){.path = path, .unframer = unframer_of(path->fragment)};

	struct hwt_error *error = opencsd_load(&walker->library);
	opencsd_lock();
	if (!error)
		error = opencsd_create_tree(library, path->fragment->source,
					    OCSD_CREATE_FLG_FULL_DECODER, &walker->tree);
	if (!error && (!listen_to_tree(walker) || !watch_packets(walker) || !offer_code(walker)))
		error = error_no_memory();
	opencsd_unlock();
	return error;
}

/* After a packet that OpenCSD cannot get past, it starts again at the next sync. */
static void feed(struct legacy_walker *walker, struct bytes bytes)
{
	for (struct reader rest = reader_of(bytes); rest.left;) {
		uint32_t used = 0;
		ocsd_datapath_resp_t response = walker->library.dt_process_data(
			walker->tree, OCSD_OP_DATA, walker->fed, rest.left, rest.next, &used);
		walker->fed += read_bytes(&rest, MAX(used, 1)).size;
		if (!OCSD_DATA_RESP_IS_FATAL(response))
			continue;
		lose_sync(walker);
		walker->library.dt_process_data(walker->tree, OCSD_OP_RESET, 0, 0, NULL, NULL);
	}
}

/* False at the fragment's end. */
static bool feed_next(struct legacy_walker *walker)
{
	uint8_t bytes[FEED_SIZE];
	size_t size = unframe(&walker->unframer, bytes, sizeof(bytes));

	opencsd_lock();
	if (size)
		feed(walker, (struct bytes){bytes, size});
	else
		walker->library.dt_process_data(walker->tree, OCSD_OP_EOT, 0, 0, NULL, NULL);
	opencsd_unlock();
	return size;
}

bool legacy_walk(struct legacy_walker *walker)
{
	while (!flow_batch_is_full(&walker->path->flow))
		if (!feed_next(walker))
			return false;
	return true;
}

uint64_t legacy_file_offset(const struct legacy_walker *walker)
{
	return walker->unframer.fragment->file_offset + walker->unframer.position;
}

void legacy_close(struct legacy_walker *walker)
{
	if (walker)
		destroy_tree(walker);
	free(walker);
}

#else

struct hwt_error *legacy_start(struct legacy_walker **walker, struct etm_path *path)
{
	(void)walker;
	return error_new(HWT_ERROR_UNSUPPORTED, "%s: %s needs a build of hwtrace with OpenCSD",
			 path->setup->inputs.recording->path,
			 etm_protocol_name(path->fragment->source->protocol));
}

bool legacy_walk(struct legacy_walker *walker)
{
	return walker;
}

uint64_t legacy_file_offset(const struct legacy_walker *walker)
{
	(void)walker;
	return 0;
}

void legacy_close(struct legacy_walker *walker)
{
	free(walker);
}

#endif
