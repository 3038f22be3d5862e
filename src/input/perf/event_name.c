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

static const char *hardware_name(uint64_t config)
{
	static const char *const names[] = {
		"cycles",
		"instructions",
		"cache-references",
		"cache-misses",
		"branches",
		"branch-misses",
		"bus-cycles",
		"stalled-cycles-frontend",
		"stalled-cycles-backend",
		"ref-cycles",
	};
	/* On a hybrid CPU, the upper half says which kind of core counts. */
	uint32_t counter = (uint32_t)config;
	return counter < ARRAY_SIZE(names) ? names[counter] : "unknown-hardware";
}

static const char *software_name(uint64_t config)
{
	static const char *const names[] = {
		"cpu-clock",	    "task-clock",   "page-faults",  "context-switches",
		"cpu-migrations",   "minor-faults", "major-faults", "alignment-faults",
		"emulation-faults", "dummy",
	};
	return config < ARRAY_SIZE(names) ? names[config] : "unknown-software";
}

static bool cache_allows(uint8_t cache, uint8_t operation)
{
	if (cache == PERF_COUNT_HW_CACHE_ITLB || cache == PERF_COUNT_HW_CACHE_BPU)
		return operation == PERF_COUNT_HW_CACHE_OP_READ;
	return cache != PERF_COUNT_HW_CACHE_L1I || operation != PERF_COUNT_HW_CACHE_OP_WRITE;
}

static void append_cache(struct event_name *name, uint64_t config)
{
	static const char *const caches[] = {"L1-dcache", "L1-icache", "LLC", "dTLB",
					     "iTLB",	  "branch",    "node"};
	static const char *const counts[][2] = {
		{"loads", "load-misses"},
		{"stores", "store-misses"},
		{"prefetches", "prefetch-misses"},
	};
	uint8_t cache = config & 0xff, operation = config >> 8 & 0xff, result = config >> 16 & 0xff;

	if (cache >= ARRAY_SIZE(caches))
		append(name, "unknown-ext-hardware-cache-type");
	else if (operation >= ARRAY_SIZE(counts))
		append(name, "unknown-ext-hardware-cache-op");
	else if (result >= ARRAY_SIZE(counts[0]))
		append(name, "unknown-ext-hardware-cache-result");
	else if (!cache_allows(cache, operation))
		append(name, "invalid-cache");
	else
		append(name, "%s-%s", caches[cache], counts[operation][result]);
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
		append(&name, "%s", hardware_name(attr->config));
		break;
	case PERF_TYPE_SOFTWARE:
		append(&name, "%s", software_name(attr->config));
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
