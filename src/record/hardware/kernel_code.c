#include "record/hardware/kernel_code.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/utsname.h>

#include "base/file.h"
#include "base/output_file.h"
#include "base/path.h"
#include "image/kernel/running_kernel.h"

static const char kernel_name[] = "[kernel.kallsyms]";

/* What one pass over kallsyms finds. */
struct kernel_code {
	/* The symbol at `start`, by which a reader tells how far the kernel has been moved. */
	const char *anchor;
	uint64_t start, end;
	kernel_function_list programs;
	/* These two are only for --kcore. */
	address_list functions;
	struct text kallsyms;
};

static void note_bounds(struct kernel_code *code, const struct kallsyms *list)
{
	const char *name = list->name;

	if (strcmp(name, "_text") == 0 || (!code->anchor && strcmp(name, "_stext") == 0)) {
		code->anchor = name[1] == 't' ? "_text" : "_stext";
		code->start = list->address;
	} else if (strcmp(name, "_etext") == 0) {
		code->end = list->address;
	}
}

/* The kernel is slow to make the list, so the copy is put together from the one reading. */
static bool copy_symbol(struct kernel_code *code, const struct kallsyms *list)
{
	struct text *copy = &code->kallsyms;

	text_hex(copy, list->address, 0);
	text_append(copy, (char[]){' ', list->type, ' '}, 3);
	text_puts(copy, list->name);
	if (list->module) {
		text_puts(copy, "\t");
		text_puts(copy, list->module);
	}
	text_puts(copy, "\n");
	return !copy->failed &&
	       (!kallsyms_is_function(list) || vector_push(&code->functions, list->address));
}

static struct hwt_error *read_symbols(struct kernel_code *code, struct kernel_watch *watch,
				      bool copies)
{
	struct kallsyms list = {0};
	bool fits = true;

	line_reader_open(&list.lines, RUNNING_KALLSYMS);
	while (fits && kernel_watch_next_symbol(watch, &list)) {
		if (list.address && !list.module)
			note_bounds(code, &list);
		else if (list.address && strcmp(list.module, "[bpf]") == 0)
			kernel_watch_keep_symbol(watch, &list, &code->programs);
		fits = !copies || copy_symbol(code, &list);
	}

	/* A line that makes no sense costs no more than its symbol. */
	struct hwt_error *flaw = line_reader_close(&list.lines);
	if (flaw && !code->anchor)
		return error_wrap(flaw, "cannot trace the kernel");
	error_free(flaw);
	if (!fits)
		return error_no_memory();
	if (!code->anchor || code->end <= code->start)
		return error_new(
			HWT_ERROR_OS,
			"/proc/kallsyms hides the kernel's addresses, so its trace could not be "
			"decoded: set kernel.kptr_restrict to 0, or trace user space alone with /u");
	return NULL;
}

/* A module's name has underscores where its file's may have dashes. */
static bool is_file_of(const char *path, const char *module)
{
	const char *slash = strrchr(path, '/');
	const char *file = slash ? slash + 1 : path;
	for (; *module; module++, file++)
		if (*file != *module && !(*file == '-' && *module == '_'))
			return false;
	return strncmp(file, ".ko", strlen(".ko")) == 0;
}

/* Each line of modules.dep begins with a module's file and a colon. */
static bool find_module_file(const char *module, char path[PATH_MAX])
{
	struct utsname system;
	if (uname(&system) < 0 || !path_format(path, "/lib/modules/%s/modules.dep", system.release))
		return false;
	FILE *list = fopen(path, "re");
	if (!list)
		return false;
	char *line = NULL;
	bool found = false;
	for (size_t capacity = 0; !found && getline(&line, &capacity, list) > 0;) {
		line[strcspn(line, ":")] = 0;
		found = is_file_of(line, module) &&
			path_format(path, "/lib/modules/%s/%s", system.release, line);
	}
	free(line);
	fclose(list);
	return found;
}

/* A line reads "name size users dependents state 0xaddress". */
static void describe_module(char *line, struct kernel_watch *watch, const struct sample_id *at)
{
	const char *address = strstr(line, " 0x");
	const char *name = strsep(&line, " ");
	char path[PATH_MAX], notes[PATH_MAX];
	if (!address || !path_format(notes, "/sys/module/%s/notes/.note.gnu.build-id", name))
		return;
	if (!find_module_file(name, path))
		path_format(path, "[%s]", name);
	struct written_mapping mapping = {
		.start = strtoull(address + 1, NULL, 16),
		.size = strtoull(line, NULL, 10),
		.path = path,
	};
	perf_write_kernel_mmap(watch->writer, at, &mapping);
	struct build_id id = running_build_id(notes);
	perf_writer_kernel_binary(watch->writer, path, &id);
	kernel_watch_know_module(watch, name, mapping.start);
}

static void describe_modules(struct bytes list, struct kernel_watch *watch,
			     const struct sample_id *at)
{
	char *lines = list.size ? strndup((const char *)list.data, list.size) : NULL;

	watch->out_of_memory |= list.size && !lines;
	for (char *rest = lines; rest;) {
		describe_module(strsep(&rest, "\n"), watch, at);
		chore_do(watch->keep_up);
	}
	free(lines);
}

static void describe_text(const struct kernel_code *code, struct perf_writer *writer,
			  const struct sample_id *at)
{
	char name[32];
	snprintf(name, sizeof(name), "%s%s", kernel_name, code->anchor);
	struct written_mapping mapping = {
		.start = code->start,
		.size = code->end - code->start,
		/* For the kernel, this field holds the anchor's address. */
		.offset = code->start,
		.path = name,
	};
	perf_write_kernel_mmap(writer, at, &mapping);
	struct build_id id = running_build_id("/sys/kernel/notes");
	perf_writer_kernel_binary(writer, kernel_name, &id);
}

static struct hwt_error *save(const char *folder, const char *name, struct bytes contents)
{
	char path[PATH_MAX];
	if (!path_format(path, "%s/%s", folder, name))
		return error_new(HWT_ERROR_USAGE, "the name of the output is too long");
	struct output_file copy;
	struct hwt_error *error = output_file_open(&copy, path, OUTPUT_PRIVATE);
	if (!error)
		error = output_file_write(&copy, contents.data, contents.size);
	if (!error)
		error = output_file_commit(&copy);
	output_file_close(&copy);
	return error;
}

static struct bytes bytes_in(const struct text *text)
{
	return (struct bytes){(const uint8_t *)text->data, text->size};
}

static struct hwt_error *save_copies(struct kernel_code *code, struct bytes modules,
				     struct kernel_watch *watch, const char *folder)
{
	struct bytes core;
	struct hwt_error *error = kcore_excerpt(&watch->kcore, &code->functions, &core);

	chore_do(watch->keep_up);
	if (!error)
		error = save(folder, "kcore", core);
	file_unmap(&core);
	chore_do(watch->keep_up);
	if (!error)
		error = save(folder, "kallsyms", bytes_in(&code->kallsyms));
	if (!error)
		error = save(folder, "modules", modules);
	return error_wrap(error, "--kcore");
}

struct hwt_error *kernel_code_describe(struct kernel_watch *watch, const struct sample_id *stamp,
				       const char *folder)
{
	struct kernel_code code = {0};
	struct text modules = {0};
	struct sample_id at = *stamp;
	at.pid = -1;
	at.tid = 0;

	/* Without --kcore, a recording goes without the code that we may not read. */
	struct hwt_error *error = kernel_watch_begin(watch);
	if (error && folder)
		return error_wrap(error, "--kcore");
	error_free(error);

	/* A kernel without modules has no list of them, and the copy is then empty. */
	error = file_is_regular(RUNNING_MODULES) ? file_read(RUNNING_MODULES, &modules) : NULL;
	if (!error && !(error = read_symbols(&code, watch, folder))) {
		describe_text(&code, watch->writer, &at);
		describe_modules(bytes_in(&modules), watch, &at);
		kernel_watch_write_programs(watch, &code.programs);
		error = folder ? save_copies(&code, bytes_in(&modules), watch, folder) : NULL;
	}
	vector_free(&code.programs);
	vector_free(&code.functions);
	text_free(&code.kallsyms);
	text_free(&modules);
	return error;
}
