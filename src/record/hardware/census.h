/*
 * Follows the traced processes through the kernel's records, to find those that ran on untraced.
 * The kernel says nothing of them. It drops the events of a process that gains rights in an exec,
 * and reports that as an exit. What gives it away is that no code was mapped between the two.
 * The recorder shows the census each record that it copies, and finishes it before the file.
 */
#pragma once

#include "base/memory.h"
#include "base/table.h"
#include "record/hardware/kernel_watch.h"
#include "record/hardware/plan.h"
#include "record/request.h"

/* It needs no more setting up than its first five members. */
struct census {
	const struct record_plan *plan;
	struct perf_writer *writer;
	uint64_t event_id;
	struct untraced *untraced;
	/* It is shown each record too. */
	struct kernel_watch *kernel;

	/* How many mappings, execs, forks and exits there have been. */
	uint64_t changes;
	/* By pid. */
	struct table processes;
	struct arena arena;
	bool has_lost_records, out_of_memory;
};

/* The threads that the events were opened on. */
void census_begin(struct census *census, const task_list *tasks);

/* Records can come in any order, as each CPU has its own ring. */
void census_take_record(struct census *census, struct bytes record);

/* The threads that the traced processes have now. */
void census_list_tasks(struct census *census, task_list *tasks);

/* Adds to `untraced`. What still runs is among them only if the command has ended by itself. */
void census_finish(struct census *census, bool command_has_ended);

void census_free(struct census *census);
