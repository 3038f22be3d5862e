#include "record/hardware/kernel_code.h"

#include <elf.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/utsname.h>

#include "base/path.h"

static const char kernel_name[] = "[kernel.kallsyms]";

/* A line reads "address type name", and then for a module a tab and its name. */
static void note_symbol(struct kernel_code *code, char *line)
{
	char *rest;
	uint64_t address = strtoull(line, &rest, 16);
	if (!address || strlen(rest) < strlen(" T "))
		return;
	const char *name = rest + strlen(" T ");
	if (strcmp(name, "_text\n") == 0 || (!code->anchor && strcmp(name, "_stext\n") == 0)) {
		code->anchor = name[1] == 't' ? "_text" : "_stext";
		code->start = address;
	} else if (strcmp(name, "_etext\n") == 0) {
		code->end = address;
	}
}

struct hwt_error *kernel_code_read(struct kernel_code *code)
{
	*code = (struct kernel_code){0};
	FILE *kallsyms = fopen("/proc/kallsyms", "re");
	if (!kallsyms)
		return error_os("cannot trace the kernel: /proc/kallsyms");
	for (char line[1024]; fgets(line, sizeof(line), kallsyms);)
		note_symbol(code, line);
	fclose(kallsyms);
	if (!code->anchor || code->end <= code->start)
		return error_new(
			HWT_ERROR_OS,
			"/proc/kallsyms hides the kernel's addresses, so its trace could not be "
			"decoded: set kernel.kptr_restrict to 0, or trace user space alone with /u");
	return NULL;
}

/* The file holds bare ELF notes. */
static struct build_id read_notes(const char *path)
{
	struct build_id id = {0};
	FILE *file = fopen(path, "re");
	if (!file)
		return id;
	uint8_t notes[4096];
	struct reader reader =
		reader_of((struct bytes){notes, fread(notes, 1, sizeof(notes), file)});
	fclose(file);
	while (reader.left && !id.size) {
		uint64_t name_size = read_u32(&reader);
		uint64_t size = read_u32(&reader);
		uint32_t type = read_u32(&reader);
		struct bytes name = read_bytes(&reader, (name_size + 3) & ~UINT64_C(3));
		struct bytes contents = read_bytes(&reader, (size + 3) & ~UINT64_C(3));
		if (!reader.overrun && type == NT_GNU_BUILD_ID && name_size == sizeof("GNU") &&
		    memcmp(name.data, "GNU", name_size) == 0) {
			id.size = (uint8_t)MIN(size, BUILD_ID_MAX_SIZE);
			memcpy(id.bytes, contents.data, id.size);
		}
	}
	return id;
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
static void describe_module(char *line, struct perf_writer *writer, const struct sample_id *at)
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
	perf_write_kernel_mmap(writer, at, &mapping);
	struct build_id id = read_notes(notes);
	perf_writer_kernel_binary(writer, path, &id);
}

static void describe_modules(struct perf_writer *writer, const struct sample_id *at)
{
	FILE *modules = fopen("/proc/modules", "re");
	if (!modules)
		return;
	char *line = NULL;
	for (size_t capacity = 0; getline(&line, &capacity, modules) > 0;)
		describe_module(line, writer, at);
	free(line);
	fclose(modules);
}

void kernel_code_describe(const struct kernel_code *code, struct perf_writer *writer,
			  const struct sample_id *stamp)
{
	struct sample_id at = *stamp;
	at.pid = -1;
	at.tid = 0;
	char name[32];
	snprintf(name, sizeof(name), "%s%s", kernel_name, code->anchor);
	struct written_mapping mapping = {
		.start = code->start,
		.size = code->end - code->start,
		/* For the kernel, this field holds the anchor's address. */
		.offset = code->start,
		.path = name,
	};
	perf_write_kernel_mmap(writer, &at, &mapping);
	struct build_id id = read_notes("/sys/kernel/notes");
	perf_writer_kernel_binary(writer, kernel_name, &id);
	describe_modules(writer, &at);
}
