/* The part of QEMU's plugin ABI, version 1, that we use. Debian ships no header for it. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define QEMU_EXPORT __attribute__((visibility("default")))

typedef uint64_t qemu_id_t;
struct qemu_block;
struct qemu_instruction;

/* Only its beginning. */
struct qemu_info {
	const char *target_name;
};

enum {
	QEMU_CALLBACK_READS_NO_REGISTERS = 0
};

typedef void qemu_run_callback(unsigned cpu, void *data);
typedef void qemu_translate_callback(qemu_id_t id, struct qemu_block *block);
typedef void qemu_call_callback(qemu_id_t id, unsigned cpu, int64_t number, uint64_t a1,
				uint64_t a2, uint64_t a3, uint64_t a4, uint64_t a5, uint64_t a6,
				uint64_t a7, uint64_t a8);
typedef void qemu_return_callback(qemu_id_t id, unsigned cpu, int64_t number, int64_t result);

void qemu_plugin_register_vcpu_tb_trans_cb(qemu_id_t id, qemu_translate_callback *callback);
void qemu_plugin_register_vcpu_syscall_cb(qemu_id_t id, qemu_call_callback *callback);
void qemu_plugin_register_vcpu_syscall_ret_cb(qemu_id_t id, qemu_return_callback *callback);
void qemu_plugin_register_vcpu_tb_exec_cb(struct qemu_block *block, qemu_run_callback *callback,
					  int flags, void *data);
void qemu_plugin_register_vcpu_insn_exec_cb(struct qemu_instruction *instruction,
					    qemu_run_callback *callback, int flags, void *data);

uint64_t qemu_plugin_tb_vaddr(const struct qemu_block *block);
size_t qemu_plugin_tb_n_insns(const struct qemu_block *block);
struct qemu_instruction *qemu_plugin_tb_get_insn(const struct qemu_block *block, size_t index);
const void *qemu_plugin_insn_data(const struct qemu_instruction *instruction);
size_t qemu_plugin_insn_size(const struct qemu_instruction *instruction);
uint64_t qemu_plugin_insn_vaddr(const struct qemu_instruction *instruction);
void *qemu_plugin_insn_haddr(const struct qemu_instruction *instruction);
/* As on QEMU's command line. Only on a guest's thread, and the caller frees it. */
char *qemu_plugin_path_to_binary(void);
/* The caller frees it. */
char *qemu_plugin_insn_disas(const struct qemu_instruction *instruction);

QEMU_EXPORT extern const int qemu_plugin_version;
QEMU_EXPORT int qemu_plugin_install(qemu_id_t id, const struct qemu_info *info, int argc,
				    char **argv);
