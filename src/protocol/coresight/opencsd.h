/* OpenCSD, which reads ETMv3 and PTM for us. It is loaded when a trace first needs it. */
#pragma once

#ifdef HAVE_OPENCSD

#include <opencsd/c_api/opencsd_c_api.h>

#include "base/error.h"
#include "protocol/coresight/config.h"

/* Each is a member of struct opencsd, without its prefix. */
#define OPENCSD_FUNCTIONS(X)                                                                       \
	X(create_dcd_tree)                                                                         \
	X(destroy_dcd_tree)                                                                        \
	X(dt_create_decoder)                                                                       \
	X(dt_attach_packet_callback)                                                               \
	X(dt_process_data)                                                                         \
	X(dt_set_gen_elem_outfn)                                                                   \
	X(dt_add_callback_mem_acc)                                                                 \
	X(dt_remove_mem_acc)                                                                       \
	X(pkt_str)

struct opencsd {
#define OPENCSD_MEMBER(name) __typeof__(ocsd_##name) *(name);
	OPENCSD_FUNCTIONS(OPENCSD_MEMBER)
#undef OPENCSD_MEMBER
};

/*
 * Every call into OpenCSD needs this lock, even for a tree of one's own: all trees share a registry
 * and an error log, which the library does not guard.
 */
void opencsd_lock(void);
void opencsd_unlock(void);

/* The library stays loaded, so there is nothing to free. */
MUST_CHECK struct hwt_error *opencsd_load(struct opencsd *library);

/*
 * A tree for the unframed bytes of one source, whose id in it is 0. `flags` are OCSD_CREATE_FLG_*.
 * It is freed with `destroy_dcd_tree`.
 */
MUST_CHECK struct hwt_error *opencsd_create_tree(const struct opencsd *library,
						 const struct etm_source *source, int flags,
						 dcd_tree_handle_t *tree);

#endif
