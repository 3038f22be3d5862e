#include "protocol/coresight/opencsd.h"

#ifdef HAVE_OPENCSD

#include <pthread.h>

#include "base/library.h"

/* Global, as is the state that it guards. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

void opencsd_lock(void)
{
	pthread_mutex_lock(&lock);
}

void opencsd_unlock(void)
{
	pthread_mutex_unlock(&lock);
}

struct hwt_error *opencsd_load(struct opencsd *library)
{
	void *handle = dlopen(OPENCSD_SONAME, RTLD_LAZY);
	bool found = handle;
#define FIND(name) found = found && library_function(handle, "ocsd_" #name, (void *)&library->name);
	OPENCSD_FUNCTIONS(FIND)
#undef FIND
	return found ? NULL
		     : error_new(HWT_ERROR_UNSUPPORTED, "ETMv3 and PTM need OpenCSD: %s",
				 dlerror());
}

static ocsd_err_t add_decoder(const struct opencsd *library, const struct etm_source *source,
			      int flags, dcd_tree_handle_t tree)
{
	static const ocsd_core_profile_t profiles[] = {
		[ARM_PROFILE_A] = profile_CortexA,
		[ARM_PROFILE_R] = profile_CortexR,
		[ARM_PROFILE_M] = profile_CortexM,
	};
	ocsd_etmv3_cfg etm3 = {
		.reg_idr = source->idr0,
		.reg_ctrl = source->config,
		.reg_ccer = source->ccer,
		.arch_ver = source->architecture < 8 ? ARCH_V7 : ARCH_V8,
		.core_prof = profiles[source->profile],
	};
	ocsd_ptm_cfg ptm = {
		.reg_idr = etm3.reg_idr,
		.reg_ctrl = etm3.reg_ctrl,
		.reg_ccer = etm3.reg_ccer,
		.arch_ver = etm3.arch_ver,
		.core_prof = etm3.core_prof,
	};
	unsigned char id;
	if (source->protocol == ETM_PTM)
		return library->dt_create_decoder(tree, OCSD_BUILTIN_DCD_PTM, flags, &ptm, &id);
	return library->dt_create_decoder(tree, OCSD_BUILTIN_DCD_ETMV3, flags, &etm3, &id);
}

struct hwt_error *opencsd_create_tree(const struct opencsd *library,
				      const struct etm_source *source, int flags,
				      dcd_tree_handle_t *tree)
{
	*tree = library->create_dcd_tree(OCSD_TRC_SRC_SINGLE, 0);
	if (!*tree)
		return error_no_memory();
	ocsd_err_t status = add_decoder(library, source, flags, *tree);
	if (status == OCSD_OK)
		return NULL;
	library->destroy_dcd_tree(*tree);
	*tree = NULL;
	return error_new(HWT_ERROR_UNSUPPORTED,
			 "OpenCSD does not support %s with ETMCR %#x and ETMIDR %#x (its error %d)",
			 etm_protocol_name(source->protocol), source->config, source->idr0, status);
}

#endif
