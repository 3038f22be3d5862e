/*
 * Saves the code that the kernel gains during a recording, while it is there. The kernel reports no
 * module at all, and only the name and the place of a BPF program. Each function is written as the
 * kernel tells of a trampoline, which perf reads too: a KSYMBOL record, and a TEXT_POKE record with
 * its bytes. The recorder shows the watch each record, and has it look around after each round.
 */
#pragma once

#include "base/memory.h"
#include "image/kernel/kallsyms.h"
#include "image/kernel/kcore.h"
#include "record/hardware/procfs.h"

struct kernel_function {
	uint64_t address;
	/* 0 if it is not known. */
	uint64_t size;
	/* When the kernel reported it, if it did. */
	uint64_t time;
	const char *name;
	/* The latest reading of kallsyms has found it again. */
	bool is_listed;
};

typedef VECTOR(struct kernel_function) kernel_function_list;

struct watched_module {
	/* In brackets, as kallsyms has it. */
	char name[64];
	uint64_t address;
	bool is_loaded, is_new;
	/* Those that the watch has written. */
	kernel_function_list functions;
};

/* It needs no more setting up than its first five members. A zeroed one does nothing. */
struct kernel_watch {
	struct perf_writer *writer;
	struct chore keep_up;
	/* That of the event that reports the kernel's symbols. */
	struct sample_id stamp;
	/* Whether the other events' records have times too. */
	bool all_have_times;
	/* Only a trace needs the code. */
	bool saves_code;

	/* Without it, there is no watch. */
	struct kcore kcore;
	/* The latest time in any record: now, and at the last look. */
	uint64_t latest, looked_at;
	/* The programs that were reported since the last look. */
	kernel_function_list programs;
	VECTOR(struct watched_module) modules;
	/* These change whenever the list of modules does. */
	struct module_signs {
		uint64_t folders, uevents;
	} signs;
	struct arena names;
	bool out_of_memory;
};

/* Call it before the list of modules is read, and then name those that are in it. */
MUST_CHECK struct hwt_error *kernel_watch_begin(struct kernel_watch *watch);
void kernel_watch_know_module(struct kernel_watch *watch, const char *name, uint64_t address);

/* kallsyms_next(), but it keeps up with the rings. */
bool kernel_watch_next_symbol(struct kernel_watch *watch, struct kallsyms *list);

/* Adds the list's current symbol to `functions`. */
void kernel_watch_keep_symbol(struct kernel_watch *watch, const struct kallsyms *list,
			      kernel_function_list *functions);

/* For the BPF programs that were there before the recording. */
void kernel_watch_write_programs(struct kernel_watch *watch, kernel_function_list *programs);

void kernel_watch_take_record(struct kernel_watch *watch, struct bytes record);

void kernel_watch_look(struct kernel_watch *watch);

void kernel_watch_free(struct kernel_watch *watch);
