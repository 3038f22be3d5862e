#include "input/perf/event_name.h"

#include <inttypes.h>
#include <linux/hw_breakpoint.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include "base/compiler.h"

PRINTF_LIKE(2) static void append(struct event_name *name, const char *format, ...)
{
	size_t length = strlen(name->text);
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(name->text + length, sizeof(name->text) - length, format, arguments);
	va_end(arguments);
}

/* Each entry has the name that perf prints, and then the others that it takes. */
static const char *const hardware_names[] = {
	"cycles cpu-cycles",
	"instructions",
	"cache-references",
	"cache-misses",
	"branches branch-instructions",
	"branch-misses",
	"bus-cycles",
	"stalled-cycles-frontend idle-cycles-frontend",
	"stalled-cycles-backend idle-cycles-backend",
	"ref-cycles",
};
static const char *const software_names[] = {
	"cpu-clock",
	"task-clock",
	"page-faults faults",
	"context-switches cs",
	"cpu-migrations migrations",
	"minor-faults",
	"major-faults",
	"alignment-faults",
	"emulation-faults",
	"dummy",
	"bpf-output",
	"cgroup-switches",
};
static const char *const cache_names[] = {
	"L1-dcache l1-d l1d L1-data",
	"L1-icache l1-i l1i L1-instruction",
	"LLC L2",
	"dTLB d-tlb Data-TLB",
	"iTLB i-tlb Instruction-TLB",
	"branch branches bpu btb bpc",
	"node",
};
static const char *const operation_names[] = {
	"load loads read",
	"store stores write",
	"prefetch prefetches speculative-read speculative-load",
};
static const char *const result_names[] = {"refs Reference ops access", "misses miss"};

static void append_first(struct event_name *name, const char *names)
{
	append(name, "%.*s", (int)strcspn(names, " "), names);
}

static const char *hardware_name(uint64_t config)
{
	/* On a hybrid CPU, the upper half says which kind of core counts. */
	uint32_t counter = (uint32_t)config;
	return counter < ARRAY_SIZE(hardware_names) ? hardware_names[counter] : "unknown-hardware";
}

static const char *software_name(uint64_t config)
{
	return config <= PERF_COUNT_SW_DUMMY ? software_names[config] : "unknown-software";
}

static bool cache_allows(uint8_t cache, uint8_t operation)
{
	if (cache == PERF_COUNT_HW_CACHE_ITLB || cache == PERF_COUNT_HW_CACHE_BPU)
		return operation == PERF_COUNT_HW_CACHE_OP_READ;
	return cache != PERF_COUNT_HW_CACHE_L1I || operation != PERF_COUNT_HW_CACHE_OP_WRITE;
}

static void append_cache(struct event_name *name, uint64_t config)
{
	static const char *const counts[][2] = {
		{"loads", "load-misses"},
		{"stores", "store-misses"},
		{"prefetches", "prefetch-misses"},
	};
	uint8_t cache = config & 0xff, operation = config >> 8 & 0xff, result = config >> 16 & 0xff;

	if (cache >= ARRAY_SIZE(cache_names))
		append(name, "unknown-ext-hardware-cache-type");
	else if (operation >= ARRAY_SIZE(counts))
		append(name, "unknown-ext-hardware-cache-op");
	else if (result >= ARRAY_SIZE(counts[0]))
		append(name, "unknown-ext-hardware-cache-result");
	else if (!cache_allows(cache, operation))
		append(name, "invalid-cache");
	else
		append(name, "%.*s-%s", (int)strcspn(cache_names[cache], " "), cache_names[cache],
		       counts[operation][result]);
}

/* Letters appear only where the event departs from what the shorter name would select. */
static void append_modifiers(struct event_name *name, const struct perf_event_attr *attr)
{
	struct event_name letters = {""};
	if (attr->exclude_kernel || attr->exclude_user || attr->exclude_hv)
		append(&letters, "%s%s%s", attr->exclude_kernel ? "" : "k",
		       attr->exclude_user ? "" : "u", attr->exclude_hv ? "" : "h");
	append(&letters, "%.*s", (int)attr->precise_ip, "ppp");

	bool narrowed =
		attr->exclude_kernel || attr->exclude_user || attr->exclude_hv || attr->precise_ip;
	if (attr->exclude_host || attr->exclude_guest == narrowed)
		append(&letters, "%s%s", attr->exclude_host ? "" : "H",
		       attr->exclude_guest ? "" : "G");
	if (*letters.text)
		append(name, ":%s", letters.text);
}

struct event_name event_name_of(const struct perf_event_attr *attr)
{
	struct event_name name = {""};
	switch (attr->type) {
	case PERF_TYPE_HARDWARE:
		append_first(&name, hardware_name(attr->config));
		break;
	case PERF_TYPE_SOFTWARE:
		append_first(&name, software_name(attr->config));
		break;
	case PERF_TYPE_HW_CACHE:
		append_cache(&name, attr->config);
		break;
	case PERF_TYPE_RAW:
		append(&name, "raw 0x%" PRIx64, (uint64_t)attr->config);
		break;
	case PERF_TYPE_BREAKPOINT:
		append(&name, "mem:0x%" PRIx64 ":%s%s%s", (uint64_t)attr->bp_addr,
		       attr->bp_type & HW_BREAKPOINT_R ? "r" : "",
		       attr->bp_type & HW_BREAKPOINT_W ? "w" : "",
		       attr->bp_type & HW_BREAKPOINT_X ? "x" : "");
		break;
	case PERF_TYPE_TRACEPOINT:
		return (struct event_name){"unknown tracepoint"};
	default:
		append(&name, "unknown attr type: %d", (int)attr->type);
		return name;
	}
	append_modifiers(&name, attr);
	return name;
}

/* Moves past a name from the table, which must end at a dash or the end. Gives its row, or -1. */
static int take_name(const char **text, const char *const *table, size_t rows)
{
	for (size_t row = 0; row < rows; row++) {
		for (const char *name = table[row]; *name; name += *name == ' ') {
			size_t length = strcspn(name, " ");
			if (!strncmp(*text, name, length) && strchr("-", (*text)[length])) {
				*text += length;
				return (int)row;
			}
			name += length;
		}
	}
	return -1;
}

static bool parse_whole(const char *name, const char *const *table, size_t rows, uint64_t *config)
{
	int row = take_name(&name, table, rows);
	*config = (uint64_t)row;
	return row >= 0 && !*name;
}

/* A cache, and then an operation and a result in any order. Reads and accesses go without saying.
 */
static bool parse_cache(const char *name, uint64_t *config)
{
	int cache = take_name(&name, cache_names, ARRAY_SIZE(cache_names));
	int operation = -1, result = -1;

	while (cache >= 0 && *name++) {
		const char *start = name;
		if (operation < 0)
			operation = take_name(&name, operation_names, ARRAY_SIZE(operation_names));
		if (name == start && result < 0)
			result = take_name(&name, result_names, ARRAY_SIZE(result_names));
		if (name == start)
			return false;
	}
	*config = (uint64_t)cache | MAX(operation, 0) << 8 | MAX(result, 0) << 16;
	return cache >= 0 && cache_allows((uint8_t)cache, (uint8_t)MAX(operation, 0));
}

bool event_name_parse(const char *name, struct event_code *code)
{
	if (parse_whole(name, hardware_names, ARRAY_SIZE(hardware_names), &code->config))
		code->type = PERF_TYPE_HARDWARE;
	else if (parse_whole(name, software_names, ARRAY_SIZE(software_names), &code->config))
		code->type = PERF_TYPE_SOFTWARE;
	else if (parse_cache(name, &code->config))
		code->type = PERF_TYPE_HW_CACHE;
	else
		return false;
	return true;
}

void event_name_suggest(struct nearest *nearest)
{
	for (size_t i = 0; i < ARRAY_SIZE(hardware_names); i++)
		nearest_consider(nearest, hardware_names[i]);
	for (size_t i = 0; i < ARRAY_SIZE(software_names); i++)
		nearest_consider(nearest, software_names[i]);
}
