#include "record/machine.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <linux/capability.h>
#include <linux/magic.h>
#include <linux/perf_event.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/path.h"
#include "base/text.h"

enum {
	/* Far more than any kernel is built for. */
	CPU_LIMIT = 1 << 16,
	DEFAULT_MLOCK_KB = 516,
	DEFAULT_MAX_SAMPLE_RATE = 100000,
};

static const char *root_of(const char *variable, const char *usual)
{
	const char *root = getenv(variable);
	return root && *root ? root : usual;
}

const char *sysfs_root(void)
{
	return root_of("SYSFS_PATH", "/sys");
}

bool sysfs_is_live(void)
{
	struct statfs status;
	return statfs(sysfs_root(), &status) == 0 && status.f_type == SYSFS_MAGIC;
}

bool sysfs_read_line(const char *path, char line[SYSFS_LINE_SIZE])
{
	char whole[PATH_MAX];
	FILE *file = path_format(whole, "%s/%s", sysfs_root(), path) ? fopen(whole, "re") : NULL;
	if (!file)
		return false;
	bool found = fgets(line, SYSFS_LINE_SIZE, file);
	fclose(file);
	if (found)
		line[strcspn(line, "\n")] = '\0';
	return found;
}

bool sysfs_has(const char *pattern)
{
	struct text path = {0};
	glob_t found = {0};

	/* The root is a name, and no pattern. */
	for (const char *root = sysfs_root(); *root; root++)
		text_printf(&path, "%s%c", strchr("*?[\\", *root) ? "\\" : "", *root);
	text_printf(&path, "/%s", pattern);
	bool any = !path.failed && !glob(path.data, 0, NULL, &found);
	text_free(&path);
	globfree(&found);
	return any;
}

static int compare_cpus(const void *left, const void *right)
{
	return COMPARE(*(const int *)left, *(const int *)right);
}

bool cpu_list_has(const cpu_list *cpus, int cpu)
{
	return cpus->count && bsearch(&cpu, cpus->items, cpus->count, sizeof(cpu), compare_cpus);
}

static bool add_range(cpu_list *cpus, int first, int last)
{
	size_t sorted = cpus->count;
	for (int cpu = first; cpu <= last; cpu++) {
		const cpu_list before = {.items = cpus->items, .count = sorted};
		if (!cpu_list_has(&before, cpu) && !vector_push(cpus, cpu))
			return false;
	}
	vector_sort(cpus, compare_cpus);
	return true;
}

/* -1 if there is none. */
static int read_cpu(const char **text)
{
	char *end;
	if (!isdigit((unsigned char)**text))
		return -1;
	unsigned long cpu = strtoul(*text, &end, 10);
	*text = end;
	return cpu < CPU_LIMIT ? (int)cpu : -1;
}

static struct hwt_error *parse(const char *text, enum hwt_error_code code, cpu_list *cpus)
{
	do {
		int first = read_cpu(&text), last = first;
		if (*text == '-') {
			text++;
			last = read_cpu(&text);
		}
		if (first < 0 || last < first || (*text && *text != ','))
			return error_new(code, "not a list of CPUs such as 0-3,8");
		if (!add_range(cpus, first, last))
			return error_no_memory();
	} while (*text++);
	return NULL;
}

struct hwt_error *cpu_list_online(cpu_list *cpus)
{
	const char *path = "devices/system/cpu/online";
	char line[SYSFS_LINE_SIZE];

	if (sysfs_read_line(path, line))
		return error_wrap(parse(line, HWT_ERROR_FORMAT, cpus), "%s in sysfs", path);
	int count = (int)sysconf(_SC_NPROCESSORS_ONLN);
	return add_range(cpus, 0, MAX(count, 1) - 1) ? NULL : error_no_memory();
}

struct hwt_error *cpu_list_parse(const char *text, cpu_list *cpus)
{
	return parse(text, HWT_ERROR_FORMAT, cpus);
}

/* Empty if sysfs does not say. */
static cpu_list present_cpus(void)
{
	char line[SYSFS_LINE_SIZE];
	cpu_list present = {0};

	if (sysfs_read_line("devices/system/cpu/present", line))
		error_free(cpu_list_parse(line, &present));
	return present;
}

struct hwt_error *cpu_list_offline(const cpu_list *online, cpu_list *cpus)
{
	cpu_list present = present_cpus();
	bool has_memory = true;

	vector_for_each(cpu, &present)
		has_memory &= cpu_list_has(online, *cpu) || vector_push(cpus, *cpu);
	vector_free(&present);
	return has_memory ? NULL : error_no_memory();
}

static bool is_absent(int cpu)
{
	cpu_list present = present_cpus();
	bool absent = present.count && !cpu_list_has(&present, cpu);

	vector_free(&present);
	return absent;
}

static struct hwt_error *not_online(int cpu, const cpu_list *online)
{
	struct text list = {0};
	cpu_list_format(online, &list);
	struct hwt_error *error =
		list.failed
			? error_no_memory()
			: error_new(HWT_ERROR_USAGE, "CPU %d %s (online: %s)", cpu,
				    is_absent(cpu) ? "does not exist" : "is offline", list.data);
	text_free(&list);
	return error;
}

struct hwt_error *cpu_list_choose(const char *text, const cpu_list *online, cpu_list *cpus)
{
	if (!text || !strcmp(text, "all")) {
		vector_for_each(cpu, online)
			if (!vector_push(cpus, *cpu))
				return error_no_memory();
		return NULL;
	}

	struct hwt_error *error = parse(text, HWT_ERROR_USAGE, cpus);
	for (size_t i = 0; i < cpus->count && !error; i++)
		if (!cpu_list_has(online, cpus->items[i]))
			error = not_online(cpus->items[i], online);
	return error_wrap(error, "-C %s", text);
}

void cpu_list_format(const cpu_list *cpus, struct text *text)
{
	for (size_t first = 0, last = 0; first < cpus->count; first = ++last) {
		while (last + 1 < cpus->count && cpus->items[last + 1] == cpus->items[last] + 1)
			last++;
		text_printf(text, "%s%d", first ? "," : "", cpus->items[first]);
		if (last > first)
			text_printf(text, "-%d", cpus->items[last]);
	}
}

typedef void line_reader(const char *line, void *target);

/* False if the file cannot be opened. */
static bool read_lines(const char *root, const char *name, line_reader *read_line, void *target)
{
	char path[PATH_MAX];
	FILE *file = path_format(path, "%s/%s", root, name) ? fopen(path, "re") : NULL;
	if (!file)
		return false;

	char *line = NULL;
	for (size_t capacity = 0; getline(&line, &capacity, file) > 0;) {
		line[strcspn(line, "\n")] = '\0';
		read_line(line, target);
	}
	free(line);
	fclose(file);
	return true;
}

/* What follows `key` and its colon, or NULL if the line has another key. */
static const char *value_of(const char *line, const char *key)
{
	size_t length = strlen(key);
	return strncmp(line, key, length) ? NULL : line + length + strspn(line + length, " \t:");
}

static bool has_word(const char *words, const char *word)
{
	for (size_t length; *words; words += length + strspn(words + length, " ")) {
		length = strcspn(words, " ");
		if (length == strlen(word) && !memcmp(words, word, length))
			return true;
	}
	return false;
}

static void read_number(const char *line, void *number)
{
	*(long *)number = strtol(line, NULL, 10);
}

static void read_cpuinfo(const char *line, void *target)
{
	struct machine_facts *facts = target;
	const char *vendor = value_of(line, "vendor_id"), *flags = value_of(line, "flags");

	facts->cpu_count += value_of(line, "processor") != NULL;
	facts->has_implementer |= value_of(line, "CPU implementer") != NULL;
	if (vendor)
		snprintf(facts->vendor, sizeof(facts->vendor), "%s", vendor);
	if (flags)
		snprintf(facts->flags, sizeof(facts->flags), "%s", flags);
}

/* Arm's CPUs do not tell that they are virtual, so the name of the machine has to. */
static void read_product_name(const char *line, void *is_virtual)
{
	if (strstr(line, "Virtual") || strstr(line, "KVM") || strstr(line, "QEMU") ||
	    strstr(line, "dummy-virt") || strstr(line, "Compute Engine"))
		*(bool *)is_virtual = true;
}

static void read_status(const char *line, void *capabilities)
{
	const char *value = value_of(line, "CapEff");
	if (value)
		*(uint64_t *)capabilities = strtoull(value, NULL, 16);
}

/* Capabilities count only in the first user namespace, which alone maps every id. */
static void read_uid_map(const char *line, void *capabilities)
{
	if (!has_word(line, "4294967295"))
		*(uint64_t *)capabilities = 0;
}

static void read_limits(const char *line, void *limit)
{
	const char *value = value_of(line, "Max locked memory");
	if (value)
		*(uint64_t *)limit =
			value_of(value, "unlimited") ? UINT64_MAX : strtoull(value, NULL, 10);
}

/* It is the kernel's own banner that counts, as a container can be of another distribution. */
static void read_version(const char *line, void *target)
{
	enum kernel_family *kernel = target;
	if (strcasestr(line, "android"))
		*kernel = KERNEL_ANDROID;
	else if (strstr(line, "-Ubuntu "))
		*kernel = KERNEL_UBUNTU;
	else if (strstr(line, "(Red Hat "))
		*kernel = KERNEL_FEDORA;
}

/* A child makes the call. It answers through a pipe, as SIGCHLD may be ignored. */
bool machine_kills_for_events(void)
{
	int ends[2];
	char alive = 0;
	if (prctl(PR_GET_SECCOMP) <= 0 || pipe2(ends, O_CLOEXEC) < 0)
		return false;

	pid_t child = fork();
	if (child == 0) {
		/* Its death is to leave no core file. */
		prctl(PR_SET_DUMPABLE, 0);
		syscall(SYS_perf_event_open, NULL, 0, -1, -1, 0);
		_exit(write(ends[1], &alive, 1) != 1);
	}
	close(ends[1]);
	bool was_killed = child > 0 && read(ends[0], &alive, 1) == 0;
	close(ends[0]);
	if (child > 0)
		waitpid(child, NULL, 0);
	return was_killed;
}

static int try_an_event(void)
{
	struct perf_event_attr attr = {
		.type = PERF_TYPE_SOFTWARE,
		.size = sizeof(attr),
		.config = PERF_COUNT_SW_DUMMY,
		.disabled = 1,
		.exclude_kernel = 1,
		.exclude_hv = 1,
	};
	if (machine_kills_for_events())
		return EPERM;
	int fd = (int)syscall(SYS_perf_event_open, &attr, 0, -1, -1, PERF_FLAG_FD_CLOEXEC);
	if (fd < 0)
		return errno;
	close(fd);
	return 0;
}

void machine_try_event(struct machine_facts *facts)
{
	/* Another /proc describes another kernel than the one that would answer. */
	facts->has_tried = !strcmp(root_of("PROCFS_PATH", "/proc"), "/proc");
	if (facts->has_tried)
		facts->open_error = try_an_event();
}

void machine_rights_gather(struct machine_facts *facts)
{
	const char *proc = root_of("PROCFS_PATH", "/proc");
	struct rlimit memlock = {0};

	getrlimit(RLIMIT_MEMLOCK, &memlock);
	*facts = (struct machine_facts){.paranoid = PARANOID_USER,
					.mlock_kb = DEFAULT_MLOCK_KB,
					.max_sample_rate = DEFAULT_MAX_SAMPLE_RATE,
					.memlock_limit = memlock.rlim_cur};
	facts->has_perf_events =
		read_lines(proc, "sys/kernel/perf_event_paranoid", read_number, &facts->paranoid);
	read_lines(proc, "version", read_version, &facts->kernel);
	read_lines(proc, "sys/kernel/kptr_restrict", read_number, &facts->kptr_restrict);
	read_lines(proc, "sys/kernel/perf_event_mlock_kb", read_number, &facts->mlock_kb);
	read_lines(proc, "sys/kernel/perf_event_max_sample_rate", read_number,
		   &facts->max_sample_rate);
	read_lines(proc, "self/limits", read_limits, &facts->memlock_limit);
	read_lines(proc, "self/status", read_status, &facts->capabilities);
	read_lines(proc, "self/uid_map", read_uid_map, &facts->capabilities);
}

bool machine_has_cpu_flag(const struct machine_facts *facts, const char *flag)
{
	return has_word(facts->flags, flag);
}

bool machine_has_capability(const struct machine_facts *facts, int capability)
{
	return facts->capabilities >> capability & 1;
}

bool machine_allows(const struct machine_facts *facts, enum paranoid_level needed)
{
	return machine_has_capability(facts, CAP_SYS_ADMIN) ||
	       machine_has_capability(facts, CAP_PERFMON) ||
	       MIN(facts->paranoid, (long)PARANOID_USER) <= (long)needed;
}

struct hwt_error *machine_facts_gather(struct machine_facts *facts)
{
	const char *proc = root_of("PROCFS_PATH", "/proc");
	struct hwt_error *error = NULL;

	machine_rights_gather(facts);
	if (!read_lines(proc, "cpuinfo", read_cpuinfo, facts))
		error = error_os("cannot read %s/cpuinfo", proc);
	facts->is_virtual = machine_has_cpu_flag(facts, "hypervisor");
	if (facts->has_implementer) {
		read_lines(sysfs_root(), "class/dmi/id/product_name", read_product_name,
			   &facts->is_virtual);
		read_lines(sysfs_root(), "firmware/devicetree/base/compatible", read_product_name,
			   &facts->is_virtual);
	}
	return error;
}

struct finding finding_new(enum machine_verdict verdict, const char *cure, const char *format, ...)
{
	struct finding finding = {.verdict = verdict, .cure = cure};
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(finding.text, sizeof(finding.text), format, arguments);
	va_end(arguments);
	return finding;
}

struct finding finding_of_hypervisor(const char *hardware)
{
	return finding_new(VERDICT_BLOCKED, "record on the host, or on a bare-metal instance",
			   "this is a virtual machine, and its hypervisor does not pass on %s",
			   hardware);
}
