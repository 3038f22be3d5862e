#include "process/history.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>

#include "arch/arch.h"
#include "image/image_set.h"
#include "image/kernel/running_kernel.h"
#include "input/jit.h"
#include "process/kernel_changes.h"
#include "process/layout.h"
#include "process/threads.h"

static struct mapping mapping_of(struct image *image, const struct jit_function *function)
{
	return (struct mapping){function->address,
				add_saturating(function->address, function->size), function->offset,
				image, NULL};
}

/*
 * Code can run before its record is written, and a trace's clock can lag. So the first function at
 * each address is there from the start, unless a file is.
 */
static bool map_first_versions(struct layouts *layouts, layout_t *layout, struct image *image,
			       const struct jitdump *dump)
{
	for (size_t i = dump->functions.count; i--;) {
		struct mapping mapping = mapping_of(image, &dump->functions.items[i]);
		const struct mapping *old = layout_find(layouts, *layout, mapping.start);
		bool is_free = !old || old->image == image || image_is_scratch(old->image);
		if (is_free && !layout_map(layouts, layout, mapping))
			return false;
	}
	return true;
}

static bool jit_layout_replay(struct layouts *layouts, layout_t *layout, struct image_set *images,
			      const struct jit_record *record)
{
	struct image *image = jit_image_of(images, record->dump);
	if (!image)
		return false;
	return record->function ? layout_map(layouts, layout, mapping_of(image, record->function))
				: map_first_versions(layouts, layout, image, record->dump);
}

/* The lowest generated code that reaches into a range, or NULL. */
static const struct mapping *first_generated(const struct layouts *layouts, layout_t layout,
					     uint64_t start, uint64_t end)
{
	const struct mapping *mapping = layout_find_from(layouts, layout, start);
	while (mapping && mapping->start < end && !image_is_jitdump(mapping->image))
		mapping = layout_find_from(layouts, layout, mapping->end);
	return mapping && mapping->start < end ? mapping : NULL;
}

/*
 * As layout_map(), but memory without a file goes under generated code: the kernel reports such
 * memory anew whenever it grows or its protection changes.
 */
static bool jit_layout_map(struct layouts *layouts, layout_t *layout, struct mapping mapping)
{
	const struct mapping *code;

	while (image_is_scratch(mapping.image) && mapping.start < mapping.end &&
	       (code = first_generated(layouts, *layout, mapping.start, mapping.end))) {
		if (!layout_map(layouts, layout,
				mapping_part(&mapping, mapping.start, code->start)))
			return false;
		mapping = mapping_part(&mapping, code->end, mapping.end);
	}
	return layout_map(layouts, layout, mapping);
}

struct history {
	struct threads threads;
	struct layouts layouts;
	struct image_set images;
	struct remaps remaps;
	/* Of layout_t. */
	struct timeline kernel;
	layout_t placed;
	uint64_t kernel_start;
	/* By their addresses. */
	struct table names_from_exec;

	/* Names for nameless threads, made when they are asked for. */
	pthread_mutex_t names_lock;
	struct table names;
	struct arena arena;
};

static bool map_into(struct history *history, struct timeline *timeline, struct mapping mapping)
{
	layout_t layout = timeline_latest(timeline, LAYOUT_EMPTY);
	return layout_map(&history->layouts, &layout, mapping) &&
	       timeline_set(timeline, history->threads.now, layout);
}

static struct remap remap_now(const struct history *history, int32_t pid)
{
	return (struct remap){.record = history->threads.now - 1, .pid = pid};
}

static bool replay_poke(struct history *history, const struct record *record)
{
	struct remap remap = remap_now(history, -1);

	remap.start = record->text_poke.address;
	remap.end = add_saturating(remap.start, record->text_poke.old_bytes.size);
	return remap.start == remap.end || vector_push(&history->remaps.all, remap);
}

static bool replay_mmap(struct history *history, const struct record *record)
{
	const struct mmap_record *mmap = &record->mmap;
	struct mapping mapping;
	switch (record->misc & PERF_RECORD_MISC_CPUMODE_MASK) {
	case PERF_RECORD_MISC_GUEST_KERNEL:
		return true;
	case PERF_RECORD_MISC_KERNEL:
		return image_set_map_kernel(&history->images, mmap, &mapping) &&
		       map_into(history, &history->kernel, mapping);
	default:
		break;
	}
	struct process *process = threads_process(&history->threads, mmap->pid, mmap->tid);
	if (!process || !image_set_map_user(&history->images, mmap, &mapping))
		return false;
	layout_t layout = timeline_latest(&process->layout, LAYOUT_EMPTY);
	return remaps_note(&history->remaps, &history->layouts, layout, &mapping,
			   mmap->protection & PROT_EXEC, remap_now(history, mmap->pid)) &&
	       jit_layout_map(&history->layouts, &layout, mapping) &&
	       timeline_set(&process->layout, history->threads.now, layout);
}

static bool replay_jit_code(struct history *history, const struct jit_record *record)
{
	struct process *process = threads_process(&history->threads, record->pid, record->pid);
	if (!process)
		return false;
	layout_t layout = timeline_latest(&process->layout, LAYOUT_EMPTY);
	layout_t before = layout;
	if (!jit_layout_replay(&history->layouts, &layout, &history->images, record))
		return false;

	const struct mapping *code =
		record->function ? layout_find(&history->layouts, layout, record->function->address)
				 : NULL;
	return (!code || remaps_note(&history->remaps, &history->layouts, before, code, true,
				     remap_now(history, record->pid))) &&
	       timeline_set(&process->layout, history->threads.now, layout);
}

/*
 * Trace that lacks a fine clock is decoded at the moment when its buffer ends, so code from before
 * an exec has to stay in sight wherever the new program does not cover it.
 */
static bool exec_unmaps(const struct recording *recording)
{
	return recording->timed && recording->kind != TRACE_CORESIGHT;
}

static bool replay_comm(struct history *history, const struct recording *recording,
			const struct record *record)
{
	struct threads *threads = &history->threads;

	if (!threads_rename(threads, record->comm.pid, record->comm.tid, record->comm.name))
		return false;
	if (!(record->misc & PERF_RECORD_MISC_COMM_EXEC))
		return true;
	if (!table_put(&history->names_from_exec, (uintptr_t)record->comm.name, 0, history))
		return false;
	if (!exec_unmaps(recording))
		return true;
	struct process *process = threads_process(threads, record->comm.pid, record->comm.tid);
	return process && timeline_set(&process->layout, threads->now, LAYOUT_EMPTY);
}

static bool replay_switch(struct threads *threads, const struct recording *recording,
			  const struct record *record)
{
	if (!(record->misc & PERF_RECORD_MISC_SWITCH_OUT))
		return threads_run(threads, record->pid, record->tid, record->cpu);
	if (record->type != PERF_RECORD_SWITCH_CPU_WIDE)
		return true;
	/* The record names the next thread, which is as early as anything tells of it. */
	return threads_run(threads, record->other_thread.pid, record->other_thread.tid,
			   recording->switches == SWITCH_CPU_WIDE ? record->cpu : -1);
}

static bool replay(struct history *history, const struct recording *recording,
		   const struct record *record)
{
	struct threads *threads = &history->threads;
	switch (record->type) {
	case PERF_RECORD_MMAP:
	case PERF_RECORD_MMAP2:
		return replay_mmap(history, record);
	case RECORD_JIT_CODE:
		return replay_jit_code(history, recording_jit_record(recording, threads->now - 1));
	case PERF_RECORD_COMM:
		return replay_comm(history, recording, record);
	case PERF_RECORD_FORK:
		return threads_fork(threads, record);
	case PERF_RECORD_EXIT:
		return threads_exit(threads, record->task.tid);
	case PERF_RECORD_TEXT_POKE:
		return replay_poke(history, record);
	case PERF_RECORD_ITRACE_START:
		remaps_note_trace_start(&history->remaps);
		return threads_run(threads, record->itrace_start.pid, record->itrace_start.tid,
				   recording->per_cpu ? record->cpu : -1);
	case PERF_RECORD_SWITCH:
	case PERF_RECORD_SWITCH_CPU_WIDE:
		return replay_switch(threads, recording, record);
	case PERF_RECORD_SAMPLE:
		return record->sample.next_pid == -1 ||
		       threads_run(threads, -1, record->sample.next_pid, record->cpu);
	default:
		return true;
	}
}

static bool replay_sideband(struct history *history, const struct recording *recording)
{
	if (!threads_rename(&history->threads, 0, 0, "swapper"))
		return false;
	for (moment_t i = 0; i < recording->sideband.count; i++) {
		if (recording->switches != SWITCH_TRACEPOINT &&
		    recording_record_type(recording, i) == PERF_RECORD_SAMPLE)
			continue;
		struct record record;
		recording_record(recording, i, &record);
		history->threads.now = i + 1;
		if (!replay(history, recording, &record))
			return false;
	}
	return true;
}

static bool place_code(struct history *history, const struct recording *recording)
{
	struct mapping mapping;

	if (recording->code_reader.read)
		return image_set_map_fetched(&history->images, recording->code_reader, &mapping) &&
		       layout_map(&history->layouts, &history->placed, mapping);
	vector_for_each(code, &recording->placed_code) {
		if (!image_set_map_placed(&history->images, code, &mapping) ||
		    !layout_map(&history->layouts, &history->placed, mapping))
			return false;
	}
	return true;
}

/* A copy of the kernel's memory takes the place of all that the sideband says about the kernel. */
static bool adopt_kcore(struct history *history)
{
	kcore_segments_t segments = {0};

	bool ok = kcore_adopt(&history->images, &segments);
	if (segments.count) {
		timeline_free(&history->kernel);
		history->threads.now = 0;
	}
	vector_for_each(mapping, &segments)
		ok = ok && map_into(history, &history->kernel, *mapping);
	vector_free(&segments);
	return ok;
}

/* Where entry code lies below the kernel's text, perf takes the whole upper half for the kernel. */
static uint64_t find_kernel_start(const struct history *history, const struct recording *recording)
{
	const char *architecture = recording->origin.architecture;
	const struct mapping *text = &history->images.kernel_text;
	if (!architecture || arch_named(architecture)->has_entry_code_below_text || !text->image ||
	    !image_has_symbols(text->image))
		return KERNEL_HALF;
	return text->start;
}

struct hwt_error *history_build(const struct recording *recording,
				const struct image_search *search, struct history **history)
{
	*history = NULL;
	struct history *built = calloc(1, sizeof(*built));
	if (!built)
		return error_no_memory();
	pthread_mutex_init(&built->names_lock, NULL);

	if (!image_set_init(&built->images, recording, search) ||
	    !replay_sideband(built, recording) || !place_code(built, recording) ||
	    !adopt_kcore(built) ||
	    !kernel_changes_apply(&built->images, &built->layouts, &built->kernel)) {
		history_free(built);
		return error_no_memory();
	}
	built->kernel_start = find_kernel_start(built, recording);
	*history = built;
	return NULL;
}

void history_free(struct history *history)
{
	if (!history)
		return;
	threads_free(&history->threads);
	remaps_free(&history->remaps);
	layouts_free(&history->layouts);
	image_set_free(&history->images);
	timeline_free(&history->kernel);
	pthread_mutex_destroy(&history->names_lock);
	table_free(&history->names);
	table_free(&history->names_from_exec);
	arena_free(&history->arena);
	free(history);
}

static const char *name_by_number(struct history *history, int32_t tid)
{
	pthread_mutex_lock(&history->names_lock);
	char *name = table_get(&history->names, (uint32_t)tid, 0);
	if (!name) {
		char text[16];
		int length = snprintf(text, sizeof(text), ":%" PRId32, tid);
		name = arena_string(&history->arena, text, length);
		if (name && !table_put(&history->names, (uint32_t)tid, 0, name))
			name = NULL;
	}
	pthread_mutex_unlock(&history->names_lock);
	return name ? name : ":?";
}

/* A space is a pair of layouts. The kernel's is stored plus one, to keep clear of SPACE_EMPTY. */
static space_t space_of(const struct history *history, const struct identity *owner,
			moment_t moment)
{
	space_t kernel = timeline_at(&history->kernel, moment, LAYOUT_EMPTY);
	layout_t user =
		owner ? timeline_at(&owner->process->layout, moment, LAYOUT_EMPTY) : LAYOUT_EMPTY;
	return (kernel + 1) << 32 | user;
}

struct task history_task(struct history *history, int32_t pid, int32_t tid, moment_t moment)
{
	if (tid == -1)
		return (struct task){pid, tid, ":-1", space_of(history, NULL, moment)};

	const struct identity *thread = threads_identity(&history->threads, tid, moment);
	const struct identity *owner = thread;
	if (thread && thread->pid != -1)
		pid = thread->pid;
	else if (pid != -1)
		owner = threads_identity(&history->threads, pid, moment);

	const char *comm = thread && thread->comm ? thread->comm : name_by_number(history, tid);
	return (struct task){pid, tid, comm, space_of(history, owner, moment)};
}

int32_t history_running(const struct history *history, int32_t cpu, moment_t moment)
{
	return threads_running(&history->threads, cpu, moment);
}

size_t history_count_switches(const struct history *history, int32_t cpu, moment_t from,
			      moment_t to)
{
	return threads_count_switches(&history->threads, cpu, to) -
	       threads_count_switches(&history->threads, cpu, from);
}

int32_t history_cpu_of(const struct history *history, int32_t tid, moment_t moment)
{
	return threads_cpu_of(&history->threads, tid, moment);
}

moment_t history_first_exit(const struct history *history, int32_t tid)
{
	return threads_first_exit(&history->threads, tid);
}

bool history_is_name_from_exec(const struct history *history, const char *comm)
{
	return table_get(&history->names_from_exec, (uintptr_t)comm, 0);
}

const struct mapping *history_mapping(const struct history *history, space_t space,
				      uint64_t address)
{
	if (space == SPACE_EMPTY)
		return NULL;

	const layout_t layouts[] = {history->placed, (layout_t)space, (layout_t)(space >> 32) - 1};
	const struct mapping *mapping = NULL;
	for (size_t i = 0; !mapping && i < ARRAY_SIZE(layouts); i++)
		mapping = layout_find(&history->layouts, layouts[i], address);
	return mapping;
}

const struct remaps *history_remaps(const struct history *history)
{
	return &history->remaps;
}

uint64_t history_kernel_symbol(const struct history *history, const char *name)
{
	const struct mapping *text = &history->images.kernel_text;
	return text->image ? mapping_find_symbol(text, name) : 0;
}

uint64_t history_kernel_start(const struct history *history)
{
	return history->kernel_start;
}

struct image *history_image(const struct history *history, size_t index)
{
	return index < history->images.all.count ? history->images.all.items[index] : NULL;
}
