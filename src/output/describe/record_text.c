#include "output/describe/record_text.h"

#include <inttypes.h>
#include <sys/mman.h>

#include "input/perf/format.h"
#include "output/plain_text.h"

const char *record_type_name(uint32_t type)
{
	static const char *const names[] = {
		[PERF_RECORD_MMAP] = "MMAP",
		[PERF_RECORD_LOST] = "LOST",
		[PERF_RECORD_COMM] = "COMM",
		[PERF_RECORD_EXIT] = "EXIT",
		[PERF_RECORD_THROTTLE] = "THROTTLE",
		[PERF_RECORD_UNTHROTTLE] = "UNTHROTTLE",
		[PERF_RECORD_FORK] = "FORK",
		[PERF_RECORD_READ] = "READ",
		[PERF_RECORD_SAMPLE] = "SAMPLE",
		[PERF_RECORD_MMAP2] = "MMAP2",
		[PERF_RECORD_AUX] = "AUX",
		[PERF_RECORD_ITRACE_START] = "ITRACE_START",
		[PERF_RECORD_LOST_SAMPLES] = "LOST_SAMPLES",
		[PERF_RECORD_SWITCH] = "SWITCH",
		[PERF_RECORD_SWITCH_CPU_WIDE] = "SWITCH_CPU_WIDE",
		[PERF_RECORD_NAMESPACES] = "NAMESPACES",
		[PERF_RECORD_KSYMBOL] = "KSYMBOL",
		[PERF_RECORD_BPF_EVENT] = "BPF_EVENT",
		[PERF_RECORD_CGROUP] = "CGROUP",
		[PERF_RECORD_TEXT_POKE] = "TEXT_POKE",
		[PERF_RECORD_AUX_OUTPUT_HW_ID] = "AUX_OUTPUT_HW_ID",
		[KERNEL_RECORD_CALLCHAIN_DEFERRED] = "CALLCHAIN_DEFERRED",
		[TOOL_RECORD_ATTR] = "ATTR",
		[TOOL_RECORD_EVENT_TYPE] = "EVENT_TYPE",
		[TOOL_RECORD_TRACING_DATA] = "TRACING_DATA",
		[TOOL_RECORD_BUILD_ID] = "BUILD_ID",
		[TOOL_RECORD_FINISHED_ROUND] = "FINISHED_ROUND",
		[TOOL_RECORD_ID_INDEX] = "ID_INDEX",
		[TOOL_RECORD_AUXTRACE_INFO] = "AUXTRACE_INFO",
		[TOOL_RECORD_AUXTRACE] = "AUXTRACE",
		[TOOL_RECORD_AUXTRACE_ERROR] = "AUXTRACE_ERROR",
		[TOOL_RECORD_THREAD_MAP] = "THREAD_MAP",
		[TOOL_RECORD_CPU_MAP] = "CPU_MAP",
		[TOOL_RECORD_STAT_CONFIG] = "STAT_CONFIG",
		[TOOL_RECORD_STAT] = "STAT",
		[TOOL_RECORD_STAT_ROUND] = "STAT_ROUND",
		[TOOL_RECORD_EVENT_UPDATE] = "EVENT_UPDATE",
		[TOOL_RECORD_TIME_CONV] = "TIME_CONV",
		[TOOL_RECORD_FEATURE] = "FEATURE",
		[TOOL_RECORD_COMPRESSED] = "COMPRESSED",
		[TOOL_RECORD_FINISHED_INIT] = "FINISHED_INIT",
		[TOOL_RECORD_COMPRESSED2] = "COMPRESSED2",
		[TOOL_RECORD_BPF_METADATA] = "BPF_METADATA",
		[TOOL_RECORD_SCHEDSTAT_CPU] = "SCHEDSTAT_CPU",
		[TOOL_RECORD_SCHEDSTAT_DOMAIN] = "SCHEDSTAT_DOMAIN",
	};
	return type < ARRAY_SIZE(names) && names[type] ? names[type] : "UNKNOWN";
}

void build_id_print(const struct build_id *build_id, FILE *out)
{
	for (size_t i = 0; i < build_id->size; i++)
		fprintf(out, "%02x", build_id->bytes[i]);
}

static void print_file_identity(const struct record *record, FILE *out)
{
	const struct mmap_record *mmap = &record->mmap;
	if (record->misc & PERF_RECORD_MISC_MMAP_BUILD_ID) {
		fputs(" <", out);
		build_id_print(&mmap->build_id, out);
		fputc('>', out);
	} else {
		fprintf(out, " %02x:%02x %" PRIu64 " %" PRIu64, mmap->major, mmap->minor,
			mmap->inode, mmap->generation);
	}
}

void name_print(const char *name, bool is_plain, const char *end, FILE *out)
{
	if (is_plain)
		plain_text_print(name, out);
	else
		fputs(name, out);
	fputs(end, out);
}

static void print_mmap(const struct record *record, FILE *out)
{
	const struct mmap_record *mmap = &record->mmap;
	fprintf(out, " %d/%d: [%#" PRIx64 "(%#" PRIx64 ") @ %#" PRIx64, mmap->pid, mmap->tid,
		mmap->start, mmap->size, mmap->offset);
	if (record->type == PERF_RECORD_MMAP) {
		fprintf(out, "]: %c ", mmap->protection & PROT_EXEC ? 'x' : 'r');
		return;
	}
	print_file_identity(record, out);
	fprintf(out, "]: %c%c%c%c ", mmap->protection & PROT_READ ? 'r' : '-',
		mmap->protection & PROT_WRITE ? 'w' : '-', mmap->protection & PROT_EXEC ? 'x' : '-',
		mmap->flags & MAP_SHARED ? 's' : 'p');
}

static void print_aux(const struct record *record, FILE *out)
{
	uint64_t flags = record->aux.flags;
	fprintf(out, " offset: %#" PRIx64 " size: %#" PRIx64 " flags: %#" PRIx64 " [%s%s%s]\n",
		record->aux.offset, record->aux.size, flags,
		flags & PERF_AUX_FLAG_TRUNCATED ? "T" : "",
		flags & PERF_AUX_FLAG_OVERWRITE ? "O" : "",
		flags & PERF_AUX_FLAG_PARTIAL ? "P" : "");
}

static void print_switch(const struct record *record, FILE *out)
{
	bool leaving = record->misc & PERF_RECORD_MISC_SWITCH_OUT;
	bool preempted = leaving && record->misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT;
	fprintf(out, " %-3s %-7s", leaving ? "OUT" : "IN", preempted ? "preempt" : "");
	if (record->type == PERF_RECORD_SWITCH_CPU_WIDE)
		fprintf(out, "  %s pid/tid: %5d/%-5d", leaving ? "next" : "prev",
			record->other_thread.pid, record->other_thread.tid);
	fputc('\n', out);
}

static void print_namespaces(const struct record *record, FILE *out)
{
	static const char *const names[] = {"net", "uts", "ipc", "pid", "user", "mnt", "cgroup"};
	struct reader links = reader_of(record->namespaces.links);
	size_t count = links.left / sizeof(struct perf_ns_link_info);

	fprintf(out, " %d/%d - nr_namespaces: %zu\n\t\t[", record->namespaces.pid,
		record->namespaces.tid, count);
	for (size_t i = 0; i < count; i++) {
		uint64_t device = read_u64(&links);
		uint64_t inode = read_u64(&links);
		if (i)
			fputs(i % 4 ? ", " : ", \n\t\t ", out);
		fprintf(out, "%zu/%s: %" PRIu64 "/%#" PRIx64, i,
			i < ARRAY_SIZE(names) ? names[i] : "UNKNOWN", device, inode);
	}
	fputs("]\n", out);
}

static void print_poked_bytes(const char *label, struct bytes bytes, FILE *out)
{
	const size_t per_line = 16;
	for (size_t line = 0; line < bytes.size; line += per_line) {
		fprintf(out, "%15s bytes:", label);
		for (size_t i = line; i < MIN(line + per_line, bytes.size); i++)
			fprintf(out, " %02x", bytes.data[i]);
		fputc('\n', out);
	}
}

static void print_text_poke(const struct record *record, struct symbol symbol, FILE *out)
{
	fprintf(out, " %" PRIx64 " ", record->text_poke.address);
	if (symbol.name)
		fprintf(out, "%s+0x%" PRIx64, symbol.name, symbol.offset);
	fprintf(out, " old len %zu new len %zu\n", record->text_poke.old_bytes.size,
		record->text_poke.new_bytes.size);
	print_poked_bytes("Old", record->text_poke.old_bytes, out);
	print_poked_bytes("New", record->text_poke.new_bytes, out);
}

void record_text_print_poke(const struct record *record, struct symbol symbol, FILE *out)
{
	fprintf(out, "PERF_RECORD_%s", record_type_name(record->type));
	print_text_poke(record, symbol, out);
}

void record_text_print(const struct record *record, bool is_plain, FILE *out)
{
	fprintf(out, "PERF_RECORD_%s", record_type_name(record->type));
	switch (record->type) {
	case PERF_RECORD_MMAP:
	case PERF_RECORD_MMAP2:
		print_mmap(record, out);
		name_print(record->mmap.path, is_plain, "\n", out);
		break;
	case PERF_RECORD_COMM:
		fputs(record->misc & PERF_RECORD_MISC_COMM_EXEC ? " exec: " : ": ", out);
		name_print(record->comm.name, is_plain, ":", out);
		fprintf(out, "%d/%d\n", record->comm.pid, record->comm.tid);
		break;
	case PERF_RECORD_FORK:
	case PERF_RECORD_EXIT:
		fprintf(out, "(%d:%d):(%d:%d)\n", record->task.pid, record->task.tid,
			record->task.parent_pid, record->task.parent_tid);
		break;
	case PERF_RECORD_AUX:
		print_aux(record, out);
		break;
	case PERF_RECORD_ITRACE_START:
		fprintf(out, " pid: %u tid: %u\n", (uint32_t)record->itrace_start.pid,
			(uint32_t)record->itrace_start.tid);
		break;
	case PERF_RECORD_SWITCH:
	case PERF_RECORD_SWITCH_CPU_WIDE:
		print_switch(record, out);
		break;
	case PERF_RECORD_LOST:
		fprintf(out, " lost %" PRIu64 "\n", record->lost);
		break;
	case PERF_RECORD_NAMESPACES:
		print_namespaces(record, out);
		break;
	case PERF_RECORD_KSYMBOL:
		fprintf(out, " addr %" PRIx64 " len %u type %u flags 0x%x name ",
			record->ksymbol.address, record->ksymbol.size, record->ksymbol.type,
			record->ksymbol.flags);
		name_print(record->ksymbol.name, is_plain, "\n", out);
		break;
	case PERF_RECORD_BPF_EVENT:
		fprintf(out, " type %u, flags %u, id %u\n", record->bpf.type, record->bpf.flags,
			record->bpf.id);
		break;
	case PERF_RECORD_CGROUP:
		fprintf(out, " cgroup: %" PRIu64 " ", record->cgroup.id);
		name_print(record->cgroup.path, is_plain, "\n", out);
		break;
	case PERF_RECORD_TEXT_POKE:
		print_text_poke(record, (struct symbol){0}, out);
		break;
	case PERF_RECORD_AUX_OUTPUT_HW_ID:
		fprintf(out, " hw_id: %#" PRIx64 "\n", record->hardware_id);
		break;
	case KERNEL_RECORD_CALLCHAIN_DEFERRED:
		fprintf(out, " cookie: %#" PRIx64 "\n", record->deferred.cookie);
		break;
	default:
		if (!is_known_record_type(record->type))
			fprintf(out, " type: %u", record->type);
		fputc('\n', out);
	}
}
