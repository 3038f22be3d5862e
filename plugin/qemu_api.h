/*
 * The part of QEMU's plugin ABI that we use. Few distributions ship a header for it. What is
 * declared with QEMU's own name is the same in every version, and qemu_api.c hides the rest.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct qemu_block;
struct qemu_instruction;

enum {
	QEMU_CALLBACK_READS_NO_REGISTERS = 0
};

typedef void qemu_run_callback(unsigned cpu, void *data);

void qemu_plugin_register_vcpu_tb_exec_cb(struct qemu_block *block, qemu_run_callback *callback,
					  int flags, void *data);
void qemu_plugin_register_vcpu_insn_exec_cb(struct qemu_instruction *instruction,
					    qemu_run_callback *callback, int flags, void *data);

uint64_t qemu_plugin_tb_vaddr(const struct qemu_block *block);
size_t qemu_plugin_tb_n_insns(const struct qemu_block *block);
struct qemu_instruction *qemu_plugin_tb_get_insn(const struct qemu_block *block, size_t index);
size_t qemu_plugin_insn_size(const struct qemu_instruction *instruction);
uint64_t qemu_plugin_insn_vaddr(const struct qemu_instruction *instruction);
void *qemu_plugin_insn_haddr(const struct qemu_instruction *instruction);
/* The caller frees it. */
char *qemu_plugin_insn_disas(const struct qemu_instruction *instruction);

/* Copies an instruction's first bytes. `size` is at most its own. */
void qemu_copy_instruction(const struct qemu_instruction *instruction, uint8_t *bytes, size_t size);

/* Whether an instruction's size includes the bytes that QEMU only peeked at behind it. */
bool qemu_counts_peeked_bytes(void);
