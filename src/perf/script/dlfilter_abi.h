/* The layouts that perf's dlfilter plugins are compiled against. They only ever grow at the end. */
#pragma once

#include <linux/perf_event.h>
#include <stdint.h>

struct dlfilter_sample {
	uint32_t size;
	uint16_t instruction_latency, stage_cycles;
	uint64_t ip;
	int32_t pid, tid;
	uint64_t time, address, id, stream_id, period, weight, transaction;
	uint64_t instructions, cycles;
	int32_t cpu;
	uint32_t flags;
	uint64_t data_source, physical_address, data_page_size, code_page_size, cgroup;
	uint8_t cpu_mode, address_has_symbol;
	uint16_t misc;
	uint32_t raw_size;
	const void *raw;
	uint64_t branch_stack_size;
	const void *branch_stack;
	uint64_t call_chain_size;
	const void *call_chain;
	const char *event;
	/* The first version ends here. */
	int32_t guest_pid, guest_cpu;
};

/* An address, resolved. */
struct dlfilter_place {
	uint32_t size;
	uint32_t symbol_offset;
	const char *symbol;
	/* All three are offsets in the file, or addresses in the kernel. */
	uint64_t position, symbol_start, symbol_end;
	const char *file;
	uint8_t symbol_binding, is_64_bit, in_kernel;
	uint32_t build_id_size;
	const uint8_t *build_id;
	uint8_t filtered;
	const char *comm;
	/* The first version ends here. */
	void *host_data;
};

/* The plugin has a variable of this type, named perf_dlfilter_fns, for its host to fill. */
struct dlfilter_services {
	const struct dlfilter_place *(*resolve_ip)(void *context);
	const struct dlfilter_place *(*resolve_target)(void *context);
	char **(*arguments)(void *context, int *count);
	int32_t (*resolve_address)(void *context, uint64_t address, struct dlfilter_place *place);
	const uint8_t *(*instruction)(void *context, uint32_t *size);
	const char *(*source_line)(void *context, uint32_t *line);
	struct perf_event_attr *(*attributes)(void *context);
	int32_t (*read_code)(void *context, uint64_t address, void *buffer, uint32_t size);
	void (*release_place)(void *context, struct dlfilter_place *place);
	void *reserved[119];
};

/* 0 keeps the sample, more drops it, and less is an error. */
typedef int dlfilter_judge_fn(void *data, const struct dlfilter_sample *sample, void *context);
typedef int dlfilter_start_fn(void **data, void *context);
typedef int dlfilter_stop_fn(void *data, void *context);
typedef const char *dlfilter_describe_fn(const char **at_length);
