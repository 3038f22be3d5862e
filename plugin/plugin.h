/*
 * The QEMU plugin of `record --emulate`. It only says which blocks ran, and the recorder does the
 * rest. QEMU gives callbacks no context, so here alone there is global state.
 *
 *   qemu_api.c  is what QEMU calls, in the way of its version;
 *   plugin.c    sets up, and follows forks;
 *   feed.c      writes to the channel;
 *   blocks.c    describes and instruments each block that QEMU translates;
 *   mappings.c  tells which file a block's code comes from;
 *   paths.c     finds the path by which a new QEMU can open a program;
 *   signals.c   carries the signal mask over an exec;
 *   calls.c     watches system calls, and runs a new program under QEMU again.
 */
#pragma once

#include "qemu_api.h"
#include "record/emulate/channel.h"

enum {
	PAGE = 4096,
	NAMED_THREADS = 1024,
	/* Of a system call, as many as we look at. */
	CALL_ARGUMENTS = 5,
};

struct plugin {
	struct channel *channel;
	enum guest guest;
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

static inline char *in_host(uint64_t address)
{
	return (char *)(plugin.guest_base + address); /* NOLINT(performance-no-int-to-ptr) */
}

/* False if the recorder is out of reach or gone. The program then runs untraced. */
bool plugin_start(const char *target_name, int argc, char **argv);

/* feed.c. Those without a thread among their arguments are about the calling one. */

/* Sends the note, which is followed by `extra` bytes, after filling in who sends it. */
void feed_note(struct note *note, size_t extra);
void feed_begin_thread(enum note_kind kind, int32_t parent_pid, int32_t parent_tid);
void feed_visit(unsigned cpu, void *block_id);
void feed_progress(unsigned cpu, void *progress);
void feed_end_chunk(enum chunk_ending ending);
/* After a system call, the time of the next chunk starts now. */
void feed_resume(void);

/* blocks.c */

void blocks_translate(struct qemu_block *block);

/* mappings.c */

/* The id of the mapping at a guest's address, which the recorder has been told of. 0 if none. */
uint32_t mappings_find(uint64_t address);
/* From QEMU 8.2 on, a program has a vDSO of QEMU's own. Only the first call looks for it. */
void mappings_announce_vdso(void);
/* A JIT maps its jitdump file as code only to get it into the recording, and never runs it. */
void mappings_announce_jitdump(uint64_t address);
/* The address space is about to change. */
void mappings_will_change(void);
void mappings_forget(uint64_t start, uint64_t size);
void mappings_lock(void);
void mappings_unlock(void);

/* names.c */

void names_note_own(void);
/* A thread can be named before it is first seen, and a start would undo that. */
void names_begin_thread(void);
/* After a write that succeeded. That is how one thread names another. */
void names_note_write(int fd, const char *data, size_t size);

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

/* calls.c */

void calls_enter(int64_t number, const uint64_t given[CALL_ARGUMENTS]);
void calls_leave(int64_t number, int64_t result);
