#include "record/hardware/procfs.h"

#include <ctype.h>
#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/file.h"
#include "base/output_file.h"
#include "base/path.h"
#include "image/kernel/running_kernel.h"

static const char kernel_name[] = "[kernel.kallsyms]";

struct kernel_code {
	/* The symbol at `start`, by which a reader tells how far the kernel has been moved. */
	const char *anchor;
	uint64_t start, end;
};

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

static struct hwt_error *kernel_code_read(struct kernel_code *code)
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
	struct build_id id = running_build_id(notes);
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

struct hwt_error *procfs_describe_kernel(struct perf_writer *writer, const struct sample_id *stamp)
{
	struct kernel_code code;
	struct hwt_error *error = kernel_code_read(&code);
	if (error)
		return error;

	struct sample_id at = *stamp;
	at.pid = -1;
	at.tid = 0;
	char name[32];
	snprintf(name, sizeof(name), "%s%s", kernel_name, code.anchor);
	struct written_mapping mapping = {
		.start = code.start,
		.size = code.end - code.start,
		/* For the kernel, this field holds the anchor's address. */
		.offset = code.start,
		.path = name,
	};
	perf_write_kernel_mmap(writer, &at, &mapping);
	struct build_id id = running_build_id("/sys/kernel/notes");
	perf_writer_kernel_binary(writer, kernel_name, &id);
	describe_modules(writer, &at);
	return NULL;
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

/* A kernel without modules has no list of them, and the copy is then empty. */
static struct hwt_error *copy_list(const char *original, const char *folder)
{
	struct text list = {0};
	struct hwt_error *error = access(original, F_OK) == 0 ? file_read(original, &list) : NULL;
	if (!error)
		error = save(folder, strrchr(original, '/') + 1,
			     (struct bytes){(const uint8_t *)list.data, list.size});
	text_free(&list);
	return error;
}

struct hwt_error *procfs_copy_kernel(const char *folder)
{
	struct bytes core;
	struct hwt_error *error = kcore_excerpt_read(&core);
	if (!error)
		error = save(folder, "kcore", core);
	file_unmap(&core);
	if (!error)
		error = copy_list("/proc/kallsyms", folder);
	if (!error)
		error = copy_list("/proc/modules", folder);
	return error_wrap(error, "--kcore");
}

struct task_status {
	char name[64];
	int32_t pid, parent;
};

static FILE *open_task_file(struct live_task task, const char *name)
{
	char path[64];
	snprintf(path, sizeof(path), "/proc/%d/task/%d/%s", task.pid, task.tid, name);
	return fopen(path, "re");
}

/* NULL if the line is about something else. */
static const char *value_of(const char *line, const char *key)
{
	return strncmp(line, key, strlen(key)) == 0 ? line + strlen(key) : NULL;
}

/* False if there is no such thread. */
static bool read_status(int32_t tid, struct task_status *status)
{
	*status = (struct task_status){0};
	FILE *file = open_task_file((struct live_task){tid, tid}, "status");
	if (!file)
		return false;
	char line[256];
	for (const char *value; fgets(line, sizeof(line), file);) {
		if ((value = value_of(line, "Name:\t")))
			snprintf(status->name, sizeof(status->name), "%.*s",
				 (int)strcspn(value, "\n"), value);
		else if ((value = value_of(line, "Tgid:")))
			status->pid = (int32_t)strtol(value, NULL, 10);
		else if ((value = value_of(line, "PPid:")))
			status->parent = (int32_t)strtol(value, NULL, 10);
	}
	fclose(file);
	return status->pid > 0;
}

/* The next entry whose name is a number, or 0 at the end. */
static int32_t next_number(DIR *folder)
{
	for (const struct dirent *entry; (entry = readdir(folder));)
		if (isdigit((unsigned char)entry->d_name[0]))
			return (int32_t)strtol(entry->d_name, NULL, 10);
	return 0;
}

/* False when memory runs out. */
static bool add_threads(int32_t pid, task_list *tasks)
{
	char path[32];
	snprintf(path, sizeof(path), "/proc/%d/task", pid);
	DIR *folder = opendir(path);
	if (!folder)
		return true;
	bool ok = true;
	for (int32_t tid; ok && (tid = next_number(folder));)
		ok = vector_push(tasks, (struct live_task){pid, tid});
	closedir(folder);
	return ok;
}

static struct hwt_error *add_listed(const char *list, bool whole_processes, task_list *tasks)
{
	const char *kind = whole_processes ? "process" : "thread";
	for (const char *next = list; next;) {
		char *end;
		long number = strtol(next, &end, 10);
		if (!isdigit((unsigned char)*next) || (*end && *end != ',') || number > INT32_MAX)
			return error_new(HWT_ERROR_USAGE, "'%s' is not a list of %s ids", list,
					 kind);
		struct task_status status;
		if (!read_status((int32_t)number, &status))
			return error_new(HWT_ERROR_OS, "there is no %s %ld", kind, number);
		if (whole_processes
			    ? !add_threads(status.pid, tasks)
			    : !vector_push(tasks, (struct live_task){status.pid, (int32_t)number}))
			return error_no_memory();
		next = *end ? end + 1 : NULL;
	}
	return NULL;
}

static int by_process(const void *left, const void *right)
{
	const struct live_task *a = left;
	const struct live_task *b = right;
	return a->pid != b->pid ? COMPARE(a->pid, b->pid) : COMPARE(a->tid, b->tid);
}

static void sort_uniquely(task_list *tasks)
{
	vector_sort(tasks, by_process);
	size_t kept = 0;
	vector_for_each(task, tasks)
		if (!kept || task->tid != tasks->items[kept - 1].tid)
			tasks->items[kept++] = *task;
	tasks->count = kept;
}

struct hwt_error *procfs_find_tasks(const char *pids, const char *tids, task_list *tasks)
{
	struct hwt_error *error = add_listed(pids, true, tasks);
	if (!error)
		error = add_listed(tids, false, tasks);
	sort_uniquely(tasks);
	return error;
}

struct hwt_error *procfs_all_tasks(task_list *tasks)
{
	DIR *folder = opendir("/proc");
	if (!folder)
		return error_os("/proc");
	bool ok = true;
	for (int32_t pid; ok && (pid = next_number(folder));)
		ok = add_threads(pid, tasks);
	closedir(folder);
	sort_uniquely(tasks);
	return ok ? NULL : error_no_memory();
}

/* Reads a number, and steps over the character that ends it. */
static uint64_t take_number(char **text, int base)
{
	uint64_t number = strtoull(*text, text, base);
	*text += **text != 0;
	return number;
}

/* The file reads "pid (name) state", and then numbers. The name can have any characters. */
struct process_state procfs_state(int32_t pid)
{
	enum {
		FIRST_NUMBER = 4,
		FLAGS = 9,
		THREADS = 20,
		FLAG_EXITING = 4
	};
	struct process_state state = {0};
	char line[512] = "";
	FILE *file = open_task_file((struct live_task){pid, pid}, "stat");
	if (!file)
		return state;
	size_t size = fread(line, 1, sizeof(line) - 1, file);
	fclose(file);

	const char *name = strchr(line, '(');
	char *rest = strrchr(line, ')');
	if (!name || !rest || rest + strlen(") S ") > line + size)
		return state;
	snprintf(state.name, sizeof(state.name), "%.*s", (int)(rest - name - 1), name + 1);
	rest += strlen(") S ");

	uint64_t fields[THREADS + 1];
	for (size_t i = FIRST_NUMBER; i <= THREADS; i++)
		fields[i] = take_number(&rest, 10);
	state.exists = true;
	state.is_exiting = fields[FLAGS] & FLAG_EXITING;
	state.threads = (int32_t)fields[THREADS];
	return state;
}

/* A line reads "start-end rwxp offset major:minor inode path". False if it is not executable. */
static bool parse_mapping(char *line, struct written_mapping *mapping)
{
	mapping->start = take_number(&line, 16);
	mapping->size = take_number(&line, 16) - mapping->start;
	if (strlen(line) < strlen("rwxp ") || line[2] != 'x')
		return false;
	mapping->protection =
		PROT_EXEC | (line[0] == 'r' ? PROT_READ : 0) | (line[1] == 'w' ? PROT_WRITE : 0);
	mapping->flags = line[3] == 's' ? MAP_SHARED : MAP_PRIVATE;
	line += strlen("rwxp ");
	mapping->offset = take_number(&line, 16);
	mapping->major = (uint32_t)take_number(&line, 16);
	mapping->minor = (uint32_t)take_number(&line, 16);
	mapping->inode = take_number(&line, 10);
	line += strspn(line, " ");
	line[strcspn(line, "\n")] = 0;
	mapping->path = *line ? line : "//anon";
	return true;
}

bool procfs_visit_mappings(struct live_task task, mapping_visitor *visit, void *context)
{
	FILE *maps = open_task_file(task, "maps");
	if (!maps)
		return false;
	bool any = false;
	char *line = NULL;
	struct written_mapping mapping;
	for (size_t capacity = 0; getline(&line, &capacity, maps) > 0;)
		if (parse_mapping(line, &mapping)) {
			visit(context, task, &mapping);
			any = true;
		}
	free(line);
	fclose(maps);
	return any;
}

struct describer {
	struct perf_writer *writer;
	const struct sample_id *at;
};

static void describe_mapping(void *context, struct live_task task,
			     const struct written_mapping *mapping)
{
	const struct describer *describer = context;

	(void)task;
	perf_write_mmap2(describer->writer, describer->at, mapping);
}

static void describe_thread(struct perf_writer *writer, const struct sample_id *at)
{
	struct task_status status;
	if (!read_status(at->tid, &status))
		return;
	perf_write_existing_thread(writer, at, at->tid == at->pid ? status.parent : at->pid);
	perf_write_comm(writer, at, status.name, false);
}

void procfs_describe_tasks(const task_list *tasks, struct perf_writer *writer,
			   const struct sample_id *stamp)
{
	struct sample_id at = *stamp;
	bool has_mappings = false;
	vector_for_each(task, tasks) {
		/* The mappings go by the main thread, even if it is not traced or has ended. */
		at.pid = at.tid = task->pid;
		if (task == tasks->items || task->pid != task[-1].pid) {
			describe_thread(writer, &at);
			has_mappings = false;
		}
		has_mappings =
			has_mappings || procfs_visit_mappings(*task, describe_mapping,
							      &(struct describer){writer, &at});
		at.tid = task->tid;
		if (task->tid != task->pid)
			describe_thread(writer, &at);
	}
}
