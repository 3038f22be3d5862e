#include "record/hardware/cpu_list.h"

#include <ctype.h>
#include <unistd.h>

#include "record/hardware/pmu.h"

enum {
	/* Far more than any kernel is built for. */
	CPU_LIMIT = 1 << 16,
};

static int compare_cpus(const void *left, const void *right)
{
	return COMPARE(*(const int *)left, *(const int *)right);
}

static bool contains(const cpu_list *cpus, int cpu)
{
	return cpus->count && bsearch(&cpu, cpus->items, cpus->count, sizeof(cpu), compare_cpus);
}

static bool add_range(cpu_list *cpus, int first, int last)
{
	size_t sorted = cpus->count;
	for (int cpu = first; cpu <= last; cpu++) {
		const cpu_list before = {.items = cpus->items, .count = sorted};
		if (!contains(&before, cpu) && !vector_push(cpus, cpu))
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

static bool is_absent(int cpu)
{
	char line[SYSFS_LINE_SIZE];
	cpu_list present = {0};

	if (sysfs_read_line("devices/system/cpu/present", line))
		error_free(parse(line, HWT_ERROR_FORMAT, &present));
	bool absent = present.count && !contains(&present, cpu);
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
		if (!contains(online, cpus->items[i]))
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
