/*
 * The QEMU plugin of `record --emulate`. It only says which blocks ran and when, and the recorder
 * does the rest. QEMU gives callbacks no context, so here alone there is global state.
 *
 *   qemu_api.c  is what QEMU calls, in the way of its version;
 *   plugin.c    sets up, and follows forks;
 *   feed.c      writes to the channel, and keeps the trace's clock;
 *   blocks.c    describes and instruments each block that QEMU translates;
 *   mappings.c  tells which file a block's code comes from;
 *   memory.c    reads the guest's memory;
 *   calls.c     watches system calls;
 *   faults.c    finds where a signal or a crash stopped a thread;
 *   names.c     tells of threads that are renamed;
 *   exec.c      runs a new program under QEMU again;
 *   paths.c     finds the path by which a new QEMU can open a program;
 *   signals.c   carries the signal mask over an exec;
 *   reach.c     gets at the recorder and its /proc from wherever the program has gone.
 */
#pragma once

#include "record/emulate/channel.h"
#include "record/emulate/launch.h"

/*
 * The part of QEMU's plugin ABI that we use, as few distributions ship a header for it. What is
 * declared with QEMU's own name is the same in every version, and qemu_api.c hides the rest.
 */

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

/* plugin.c */

enum {
	PAGE = 4096,
	NAMED_THREADS = 1024,
	/* Of a system call, as many as we look at. */
	CALL_ARGUMENTS = 5,
};

struct plugin {
	struct channel *channel;
	const struct guest *guest;
	uint32_t lineage;
	/* Shared with forked processes. */
	struct {
		_Atomic uint32_t blocks, mappings;
	} * ids;
	/* Where in our memory the guest's address 0 is. */
	uintptr_t guest_base;
	char comm[COMM_SIZE];
	/* Of the latest that another has named, by the low bits of their ids. */
	_Atomic int32_t named_threads[NAMED_THREADS];
};

extern struct plugin plugin;

/* False if the recorder is out of reach or gone. The program then runs untraced. */
bool plugin_start(const char *target_name, int argc, char **argv);

/* feed.c. All are about the calling thread. */

/* As the recorder knows it, which a PID namespace can hide. */
struct thread_id {
	int32_t pid, tid;
};

/* The data of a block's callback: its id, with these above it. */
enum {
	VISIT_COST_SHIFT = 32,
	/* faults_inspect() sees the thread's registers before the block runs. */
	VISIT_INSPECT_SHIFT = 63,
};

struct thread_id feed_thread_id(void);
/* By the trace's clock. */
uint64_t feed_now(void);
/* Sends the note, which is followed by `extra` bytes, after filling in who sends it. */
void feed_note(struct note *note, size_t extra);
/* Returns when the recorder has dealt with all notes so far. */
void feed_await_notes(void);
void feed_ring_doorbell(void);
void feed_begin_thread(enum note_kind kind, struct thread_id parent);
/* QEMU tells of a new thread in its parent, so it begins when we first see it. */
void feed_meet_thread(void);
qemu_run_callback feed_visit, feed_progress;
/* QEMU's state of the thread, which begins with its registers. It can be any pointer. */
const void *feed_cpu_state(void);
/* `address` is for the endings that have one. */
void feed_end_chunk(enum chunk_ending ending, uint64_t address);
/* The real time between these two goes on the clock if the call takes any, and no other does. */
void feed_enter_kernel(void);
void feed_leave_kernel(bool takes_time);

/* blocks.c */

void blocks_translate(struct qemu_block *block);

/* mappings.c */

/* The id of the mapping at a guest's address, which the recorder has been told of. 0 if none. */
uint32_t mappings_find(uint64_t address);
/* From QEMU 8.2 on, a program has a vDSO of QEMU's own. Call this before the program runs. */
void mappings_announce_vdso(void);
/* The address space is about to change. */
void mappings_will_change(void);
void mappings_forget(uint64_t start, uint64_t size);
void mappings_lock(void);
void mappings_unlock(void);

/* memory.c. A bad pointer is the program's to hear of, so it must not crash us. */

static inline char *in_host(uint64_t address)
{
	return (char *)(plugin.guest_base + address); /* NOLINT(performance-no-int-to-ptr) */
}

static inline size_t word_size(void)
{
	return plugin.guest->word_size;
}

/* Returns how many of the bytes could be read. */
size_t memory_read(const void *host_address, void *bytes, size_t size);
/* These give false or NULL unless all is readable. */
bool memory_word(uint64_t address, uint64_t *word);
char *memory_string(uint64_t address);
/* The caller frees the array. */
char **memory_strings(uint64_t address);

/* calls.c */

void calls_enter(int64_t number, const uint64_t given[CALL_ARGUMENTS]);
void calls_leave(int64_t number, int64_t result);

/* faults.c */

void faults_begin_program(uint64_t entry);
void faults_note_handler(uint32_t signal, uint64_t address, uint64_t flags);
/* Whether a block at this address needs faults_inspect(). */
bool faults_watch(uint64_t address);
void faults_inspect(const void *cpu_state);
void faults_end_handler(void);

/* names.c */

void names_note_own(void);
/* A thread can be named before it is first seen, and a start would undo that. */
void names_begin_thread(void);
/* After a write that succeeded. That is how one thread names another. */
void names_note_write(int fd, const char *data, size_t size);

/* exec.c */

/* Takes the arguments of execveat. If it returns, QEMU goes on to run it natively, or to fail. */
void exec_follow(const uint64_t arguments[CALL_ARGUMENTS]);

/* paths.c */

/* A path that leads to the same file after an exec. It can point into itself. */
struct lasting_path {
	const char *path;
	/* Kept open across the exec, as the only way to a file without a name, or -1. */
	int held_fd;
	char name[PATH_MAX];
};

/* Call this before the program can change its folder. */
void paths_find_own_program(const char *as_typed);
/* What execve would need for the same file. It may use `joined`. NULL if the call must fail. */
const char *paths_of_execveat(int fd, const char *path, int flags, char joined[PATH_MAX]);
void paths_hold(const char *path, struct lasting_path *lasting);
/* If the exec did not happen. */
void paths_release(const struct lasting_path *lasting);

/* signals.c. A mask is the host kernel's. */

/* Blocks all, and gives the earlier mask. False, with no change, if QEMU has one to deliver. */
bool signals_hold(uint64_t *mask);
void signals_release(uint64_t mask);
/* Before QEMU takes the guest's first mask from ours. The text is hex, or empty for no change. */
void signals_begin_program(const char *handed_mask);

/* reach.c. The descriptors that these give are the caller's to close, or are -1 on failure. */

int reach_channel(void);
/* The recorder's /proc, in which `self` and `thread-self` lead to the caller. */
int reach_proc(void);
/* Those of `struct emulator`'s files. */
struct descriptors reach_emulator(enum guest_id guest);
/* Call this before the thread leaves the recorder's network, where the door is. */
void reach_hold_door(void);
/* The socket that is held for that, or -1. It stays ours. */
int reach_held_door(void);
void reach_inherit_door(int fd);
