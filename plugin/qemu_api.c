/*
 * All that differs between the versions of QEMU's plugin API, and the entry by which QEMU loads us.
 *
 *   Version  From QEMU  What changed for us
 *   1        6.0
 *   2        9.0        Plugins that declare 1 are refused.
 *   3        9.1        An instruction's bytes are copied out, and its size is exact.
 *   7        11.1       Callbacks lose the plugin's id and gain data. Below 7 is refused.
 *
 * QEMU checks the declared version before it tells us its own. So the plugin is built once for each
 * of `plugin_apis` in CMakeLists.txt, and the recorder tries which of them loads.
 */
#include <string.h>

#include "plugin.h"

#define EXPORT __attribute__((visibility("default")))
/* One symbol has different types in different versions. */
#define QEMU_NAME(name) __asm__("qemu_plugin_" #name)

enum {
	API_COPIES_BYTES = 3
};

typedef uint64_t qemu_id_t;

/* Only its beginning. */
struct qemu_info {
	const char *target_name;
	int oldest_version, version;
};

EXPORT const int qemu_plugin_version = DECLARED_API;
EXPORT int qemu_plugin_install(qemu_id_t id, const struct qemu_info *info, int argc, char **argv);

static int version;

const void *point_at_bytes(const struct qemu_instruction *instruction) QEMU_NAME(insn_data);
size_t copy_bytes(const struct qemu_instruction *instruction, void *bytes, size_t size)
	QEMU_NAME(insn_data);

void qemu_copy_instruction(const struct qemu_instruction *instruction, uint8_t *bytes, size_t size)
{
	if (version >= API_COPIES_BYTES)
		copy_bytes(instruction, bytes, size);
	else if (size)
		memcpy(bytes, point_at_bytes(instruction), size);
}

bool qemu_counts_peeked_bytes(void)
{
	return version < API_COPIES_BYTES;
}

#if DECLARED_API >= 7
#define ID_PARAMETER
#define DATA_PARAMETER , UNUSED void *data
#define NO_DATA , NULL
#else
#define ID_PARAMETER UNUSED qemu_id_t plugin_id,
#define DATA_PARAMETER
#define NO_DATA
#endif
#define UNUSED __attribute__((unused))

static void on_translation(ID_PARAMETER struct qemu_block *block DATA_PARAMETER)
{
	blocks_translate(block);
}

static void on_call(ID_PARAMETER UNUSED unsigned cpu, int64_t number, uint64_t a1, uint64_t a2,
		    uint64_t a3, uint64_t a4, uint64_t a5, UNUSED uint64_t a6, UNUSED uint64_t a7,
		    UNUSED uint64_t a8 DATA_PARAMETER)
{
	calls_enter(number, (const uint64_t[CALL_ARGUMENTS]){a1, a2, a3, a4, a5});
}

static void on_return(ID_PARAMETER UNUSED unsigned cpu, int64_t number,
		      int64_t result DATA_PARAMETER)
{
	calls_leave(number, result);
}

void qemu_plugin_register_vcpu_tb_trans_cb(qemu_id_t id,
					   __typeof__(on_translation) *callback DATA_PARAMETER);
void qemu_plugin_register_vcpu_syscall_cb(qemu_id_t id,
					  __typeof__(on_call) *callback DATA_PARAMETER);
void qemu_plugin_register_vcpu_syscall_ret_cb(qemu_id_t id,
					      __typeof__(on_return) *callback DATA_PARAMETER);

int qemu_plugin_install(qemu_id_t id, const struct qemu_info *info, int argc, char **argv)
{
	version = info->version;
	if (!plugin_start(info->target_name, argc, argv))
		return 0;

	qemu_plugin_register_vcpu_tb_trans_cb(id, on_translation NO_DATA);
	qemu_plugin_register_vcpu_syscall_cb(id, on_call NO_DATA);
	qemu_plugin_register_vcpu_syscall_ret_cb(id, on_return NO_DATA);
	return 0;
}
