#include "record/hardware/kernel_watch.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/file.h"
#include "input/perf/format.h"

enum {
	/* So many symbols take the kernel about a millisecond to list. */
	SYMBOLS_BETWEEN_CHORES = 2048,
	/* BPF programs share pages, in pieces of twice this size. */
	PROGRAM_GAP = 32,
};

static uint64_t number_in(const char *path)
{
	char digits[32] = "";
	FILE *file = fopen(path, "re");

	if (file && !fgets(digits, sizeof(digits), file))
		*digits = 0;
	if (file)
		fclose(file);
	return strtoull(digits, NULL, 10);
}

/*
 * This is far cheaper than the list. A module has its folder before any of its code runs. The count
 * of events tells of one that came as another went.
 */
static struct module_signs read_signs(void)
{
	struct stat status;

	return (struct module_signs){
		.folders = stat("/sys/module/", &status) == 0 ? status.st_nlink : 0,
		.uevents = number_in("/sys/kernel/uevent_seqnum"),
	};
}

struct hwt_error *kernel_watch_begin(struct kernel_watch *watch)
{
	watch->signs = read_signs();
	return watch->saves_code ? kcore_open(&watch->kcore) : NULL;
}

bool kernel_watch_next_symbol(struct kernel_watch *watch, struct kallsyms *list)
{
	if (list->lines.number % SYMBOLS_BETWEEN_CHORES == 0)
		chore_do(watch->keep_up);
	return kallsyms_next(list);
}

static void keep_function(struct kernel_watch *watch, kernel_function_list *functions,
			  struct kernel_function function)
{
	function.name = arena_string(&watch->names, function.name, strlen(function.name));
	watch->out_of_memory |= !function.name || !vector_push(functions, function);
}

void kernel_watch_keep_symbol(struct kernel_watch *watch, const struct kallsyms *list,
			      kernel_function_list *functions)
{
	keep_function(watch, functions,
		      (struct kernel_function){.address = list->address, .name = list->name});
}

/* Reads up to `limit` bytes, or to a blank piece of `gap` bytes that is aligned to that size. */
static void read_code(const struct kernel_watch *watch, uint64_t address, size_t limit, size_t gap,
		      struct text *code)
{
	for (code->size = 0; code->size < limit && text_reserve(code, gap);) {
		uint64_t at = address + code->size;
		uint8_t *piece = (uint8_t *)code->data + code->size;
		size_t size = kcore_read(&watch->kcore, at, piece,
					 MIN(gap - at % gap, limit - code->size));
		if (!size || (size == gap && kcore_is_blank((struct bytes){piece, size})))
			break;
		code->size += size;
	}
}

/* Sets its size, which is 0 if its code has gone again. */
static void write_function(struct kernel_watch *watch, struct kernel_function *function,
			   size_t limit, size_t gap)
{
	struct text room = {0};
	read_code(watch, function->address, limit, gap, &room);
	watch->out_of_memory |= room.failed;

	struct bytes code = {(const uint8_t *)room.data, room.size};
	function->size = code.size && !kcore_is_blank(code) ? code.size : 0;
	if (function->size) {
		/* perf takes code only for a symbol that it has first met as ours. */
		struct sample_id at = watch->stamp;
		at.time = function->time - (function->time > 0);
		perf_write_ksymbol(watch->writer, &at, function->address, code.size, function->name,
				   0);
		at.time = function->time;
		perf_write_new_text(watch->writer, &at, function->address, code);
	}
	text_free(&room);
}

/* kallsyms has no sizes. Of several names for one address, the last is taken. */
static void write_listed(struct kernel_watch *watch, kernel_function_list *functions, size_t gap,
			 uint64_t time)
{
	vector_sort(functions, compare_first_u64);
	vector_for_each(function, functions) {
		size_t limit = KCORE_MAX_FUNCTION_SIZE;
		if (function != vector_last(functions))
			limit = MIN(limit, function[1].address - function->address);
		function->time = time;
		write_function(watch, function, limit, gap);
		if ((function - functions->items + 1) % (SYMBOLS_BETWEEN_CHORES / 8) == 0)
			chore_do(watch->keep_up);
	}
}

void kernel_watch_write_programs(struct kernel_watch *watch, kernel_function_list *programs)
{
	if (watch->kcore.segments.count)
		write_listed(watch, programs, PROGRAM_GAP, 0);
}

static uint64_t time_of(const struct kernel_watch *watch, struct bytes record)
{
	const uint64_t from_time_on = PERF_SAMPLE_TIME | PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER;
	uint64_t fields = watch->stamp.sample_type;
	size_t distance = sizeof(uint64_t) * __builtin_popcountll(fields & from_time_on);

	return fields & PERF_SAMPLE_TIME && distance < record.size
		       ? load_le(record.data + record.size - distance, sizeof(uint64_t))
		       : 0;
}

static void take_symbol(struct kernel_watch *watch, struct bytes record)
{
	struct reader body = perf_record_body(record);
	struct kernel_function program = {.address = read_u64(&body)};

	program.size = read_u32(&body);
	uint16_t type = read_u16(&body), flags = read_u16(&body);
	program.name = read_string(&body);
	program.time = time_of(watch, record);
	if (type == PERF_RECORD_KSYMBOL_TYPE_BPF &&
	    !(flags & PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER) && !body.overrun)
		keep_function(watch, &watch->programs, program);
}

void kernel_watch_take_record(struct kernel_watch *watch, struct bytes record)
{
	if (!watch->kcore.segments.count)
		return;

	uint32_t type = load_le(record.data, sizeof(uint32_t));
	if (type == PERF_RECORD_KSYMBOL)
		take_symbol(watch, record);
	else if (watch->all_have_times && (type == PERF_RECORD_AUX || type == PERF_RECORD_SWITCH ||
					   type == PERF_RECORD_SWITCH_CPU_WIDE))
		watch->latest = MAX(watch->latest, time_of(watch, record));
}

static bool is_replaced(const kernel_function_list *programs, const struct kernel_function *program)
{
	const struct kernel_function *end = programs->items + programs->count;

	for (const struct kernel_function *other = program + 1;
	     other < end && other->address < program->address + program->size; other++)
		if (other->time > program->time)
			return true;
	for (const struct kernel_function *other = program;
	     other-- > programs->items &&
	     program->address - other->address < KCORE_MAX_FUNCTION_SIZE;)
		if (other->time > program->time && program->address - other->address < other->size)
			return true;
	return false;
}

/* A program that has made way for another already is left without code. */
static void write_new_programs(struct kernel_watch *watch)
{
	vector_sort(&watch->programs, compare_first_u64);
	vector_for_each(program, &watch->programs) {
		struct kernel_function copy = *program;
		if (!is_replaced(&watch->programs, program))
			write_function(watch, &copy, program->size, KCORE_PAGE);
	}
	watch->programs.count = 0;
}

static struct watched_module *find_module(struct kernel_watch *watch, const char *name,
					  uint64_t address)
{
	struct watched_module wanted = {.address = address, .is_new = true};

	snprintf(wanted.name, sizeof(wanted.name), "[%s]", name);
	vector_for_each(module, &watch->modules)
		if (module->address == address && strcmp(module->name, wanted.name) == 0)
			return module;
	if (vector_push(&watch->modules, wanted))
		return vector_last(&watch->modules);
	watch->out_of_memory = true;
	return NULL;
}

void kernel_watch_know_module(struct kernel_watch *watch, const char *name, uint64_t address)
{
	struct watched_module *module = find_module(watch, name, address);

	if (module)
		module->is_new = false;
}

/* Returns whether any is new. A line reads "name size users dependents state 0xaddress". */
static bool mark_loaded_modules(struct kernel_watch *watch)
{
	struct line_reader list;
	bool any_is_new = false;

	vector_for_each(module, &watch->modules)
		module->is_loaded = false;
	line_reader_open(&list, RUNNING_MODULES);
	for (char *line; (line = line_reader_next(&list));) {
		const char *address = strstr(line, " 0x");
		struct watched_module *module = address ? find_module(watch, strsep(&line, " "),
								      strtoull(address, NULL, 16))
							: NULL;
		if (module) {
			module->is_loaded = true;
			any_is_new |= module->is_new;
		}
	}
	error_free(line_reader_close(&list));
	return any_is_new;
}

/* Takes back those that were not marked as listed. */
static void forget_functions(struct kernel_watch *watch, kernel_function_list *functions,
			     uint64_t time)
{
	struct sample_id at = watch->stamp;
	size_t kept = 0;

	at.time = time;
	vector_for_each(function, functions) {
		if (function->is_listed) {
			function->is_listed = false;
			functions->items[kept++] = *function;
		} else if (function->size) {
			perf_write_ksymbol(watch->writer, &at, function->address, function->size,
					   function->name, PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER);
		}
	}
	functions->count = kept;
}

static void forget_unloaded_modules(struct kernel_watch *watch, uint64_t time)
{
	size_t kept = 0;

	vector_for_each(module, &watch->modules) {
		if (module->is_loaded) {
			watch->modules.items[kept++] = *module;
		} else {
			forget_functions(watch, &module->functions, time);
			vector_free(&module->functions);
		}
	}
	watch->modules.count = kept;
}

static void note_symbol(struct kernel_watch *watch, struct watched_module *module,
			const struct kallsyms *list)
{
	kernel_function_list *known = &module->functions;

	if (module->is_new) {
		kernel_watch_keep_symbol(watch, list, known);
		return;
	}
	for (size_t i = vector_count_leading(function, known, function->address < list->address);
	     i < known->count && known->items[i].address == list->address; i++)
		known->items[i].is_listed = true;
}

/* A new module can lie where an older one had the code that started it. */
static void write_new_modules(struct kernel_watch *watch, uint64_t time)
{
	struct kallsyms list = {0};
	struct watched_module *owner = watch->modules.items;

	line_reader_open(&list.lines, RUNNING_KALLSYMS);
	while (kernel_watch_next_symbol(watch, &list)) {
		if (!list.module || !kallsyms_is_function(&list))
			continue;
		for (size_t i = 0; i < watch->modules.count && strcmp(owner->name, list.module);
		     i++)
			owner = &watch->modules.items[i];
		if (strcmp(owner->name, list.module) == 0)
			note_symbol(watch, owner, &list);
	}
	error_free(line_reader_close(&list.lines));

	vector_for_each(module, &watch->modules)
		if (!module->is_new)
			forget_functions(watch, &module->functions, time);
	vector_for_each(module, &watch->modules) {
		if (module->is_new)
			write_listed(watch, &module->functions, KCORE_PAGE, time + 1);
		module->is_new = false;
	}
}

/* A new module can have run at any time since the last look, and a gone one until this look. */
void kernel_watch_look(struct kernel_watch *watch)
{
	if (!watch->kcore.segments.count)
		return;

	uint64_t before = watch->looked_at;
	struct module_signs signs = read_signs();
	watch->looked_at = watch->latest;
	write_new_programs(watch);
	if (signs.folders == watch->signs.folders && signs.uevents == watch->signs.uevents)
		return;

	watch->signs = signs;
	bool any_is_new = mark_loaded_modules(watch);
	forget_unloaded_modules(watch, any_is_new ? before : watch->looked_at);
	if (any_is_new)
		write_new_modules(watch, before);
}

void kernel_watch_free(struct kernel_watch *watch)
{
	vector_for_each(module, &watch->modules)
		vector_free(&module->functions);
	vector_free(&watch->modules);
	vector_free(&watch->programs);
	arena_free(&watch->names);
	kcore_close(&watch->kcore);
}
