#include "output/describe/header.h"

#include <inttypes.h>
#include <time.h>

#include "input/perf/header.h"

/* An event's attributes as text, in perf's words. */

/* The lists are of the kernel's names, by number. A "-" stands for one that perf does not show. */
static const char type_names[] = "HARDWARE SOFTWARE TRACEPOINT HW_CACHE RAW BREAKPOINT";
static const char hardware_names[] =
	"CPU_CYCLES INSTRUCTIONS CACHE_REFERENCES CACHE_MISSES BRANCH_INSTRUCTIONS BRANCH_MISSES "
	"BUS_CYCLES STALLED_CYCLES_FRONTEND STALLED_CYCLES_BACKEND REF_CPU_CYCLES";
static const char software_names[] =
	"CPU_CLOCK TASK_CLOCK PAGE_FAULTS CONTEXT_SWITCHES CPU_MIGRATIONS PAGE_FAULTS_MIN "
	"PAGE_FAULTS_MAJ ALIGNMENT_FAULTS EMULATION_FAULTS DUMMY";
static const char read_names[] = "TOTAL_TIME_ENABLED TOTAL_TIME_RUNNING ID GROUP LOST";
static const char branch_names[] =
	"USER KERNEL HV ANY ANY_CALL ANY_RETURN IND_CALL ABORT_TX IN_TX NO_TX COND CALL_STACK "
	"IND_JUMP CALL NO_FLAGS NO_CYCLES TYPE_SAVE HW_INDEX PRIV_SAVE COUNTERS";
static const char sample_names[] =
	"IP TID TIME ADDR READ CALLCHAIN ID CPU PERIOD STREAM_ID RAW BRANCH_STACK REGS_USER "
	"STACK_USER WEIGHT DATA_SRC IDENTIFIER - REGS_INTR PHYS_ADDR AUX CGROUP DATA_PAGE_SIZE "
	"CODE_PAGE_SIZE WEIGHT_STRUCT";
static const char flag_names[] =
	"disabled inherit pinned exclusive exclude_user exclude_kernel exclude_hv exclude_idle "
	"mmap comm freq inherit_stat enable_on_exec task watermark precise_ip - mmap_data "
	"sample_id_all exclude_host exclude_guest exclude_callchain_kernel exclude_callchain_user "
	"mmap2 comm_exec use_clockid context_switch write_backward namespaces ksymbol bpf_event "
	"aux_output cgroup text_poke build_id inherit_thread remove_on_exec sigtrap";

enum {
	PRECISE_IP_BIT = 15
};

struct word {
	int length;
	const char *text;
};

/* Empty past the end of the list. */
static struct word word_at(const char *list, uint64_t index)
{
	for (; index && *list; list++)
		index -= *list == ' ';
	return (struct word){*list == '-' ? 0 : (int)strcspn(list, " "), list};
}

static void print_meaning(const char *prefix, const char *list, uint64_t value, FILE *out)
{
	struct word word = word_at(list, value);
	if (word.length)
		fprintf(out, " (%s%.*s)", prefix, word.length, word.text);
}

static void print_decimal(const char *name, uint64_t value, FILE *out)
{
	if (value)
		fprintf(out, ", %s = %" PRIu64, name, value);
}

static void print_hex(const char *name, uint64_t value, FILE *out)
{
	if (value)
		fprintf(out, ", %s = %#" PRIx64, name, value);
}

static void print_bit(const char *list, uint64_t value, unsigned bit, const char **joint, FILE *out)
{
	struct word word = word_at(list, bit);
	if (word.length && (value >> bit & 1)) {
		fprintf(out, "%s%.*s", *joint, word.length, word.text);
		*joint = "|";
	}
}

static void print_bits(const char *name, const char *list, uint64_t value, FILE *out)
{
	const char *joint = "";
	if (value)
		fprintf(out, ", %s = ", name);
	for (unsigned bit = 0; bit < 64; bit++)
		print_bit(list, value, bit, &joint, out);
}

static void print_sample_type(uint64_t value, FILE *out)
{
	static const uint8_t order[] = {0,  1,	2,  3,	4,  5,	6,  7,	8,  9,	10, 11,
					12, 13, 16, 18, 15, 14, 19, 20, 21, 22, 23, 24};
	const char *joint = "";
	if (value)
		fputs(", sample_type = ", out);
	for (size_t i = 0; i < ARRAY_SIZE(order); i++)
		print_bit(sample_names, value, order[i], &joint, out);
}

static void print_flags(const struct perf_event_attr *attr, FILE *out)
{
	const uint8_t *after_read_format = (const uint8_t *)&attr->read_format + sizeof(uint64_t);
	uint64_t flags = load_le(after_read_format, sizeof(flags));

	for (unsigned bit = 0; bit < 64; bit++) {
		struct word word = word_at(flag_names, bit);
		unsigned value = flags >> bit & (bit == PRECISE_IP_BIT ? 3 : 1);
		if (word.length && value)
			fprintf(out, ", %.*s = %u", word.length, word.text, value);
	}
}

static void print_identity(const struct perf_event_attr *attr, const char *pmu, FILE *out)
{
	fprintf(out, ", type = %u", attr->type);
	if (pmu)
		fprintf(out, " (%s)", pmu);
	else
		print_meaning("PERF_TYPE_", type_names, attr->type, out);
	print_decimal("size", attr->size, out);
	fprintf(out, ", config = %#" PRIx64, (uint64_t)attr->config);
	if (attr->type == PERF_TYPE_HARDWARE)
		print_meaning("PERF_COUNT_HW_", hardware_names, attr->config, out);
	else if (attr->type == PERF_TYPE_SOFTWARE)
		print_meaning("PERF_COUNT_SW_", software_names, attr->config, out);
}

/* ", NAME = VALUE" for each that is set. `pmu` names the type, or is NULL. */
static void attr_text_print(const struct perf_event_attr *attr, const char *pmu, FILE *out)
{
	print_identity(attr, pmu, out);
	print_decimal("{ sample_period, sample_freq }", attr->sample_period, out);
	print_sample_type(attr->sample_type, out);
	print_bits("read_format", read_names, attr->read_format, out);
	print_flags(attr, out);
	print_decimal("{ wakeup_events, wakeup_watermark }", attr->wakeup_events, out);
	print_decimal("bp_type", attr->bp_type, out);
	print_hex("{ bp_addr, config1 }", attr->config1, out);
	print_hex("{ bp_len, config2 }", attr->config2, out);
	print_bits("branch_sample_type", branch_names, attr->branch_sample_type, out);
	print_hex("sample_regs_user", attr->sample_regs_user, out);
	print_decimal("sample_stack_user", attr->sample_stack_user, out);
	if (attr->clockid)
		fprintf(out, ", clockid = %d", attr->clockid);
	print_hex("sample_regs_intr", attr->sample_regs_intr, out);
	print_decimal("aux_watermark", attr->aux_watermark, out);
	print_decimal("sample_max_stack", attr->sample_max_stack, out);
	print_decimal("aux_sample_size", attr->aux_sample_size, out);
}

#define BILLION 1000000000

/* One optional section, as it is being printed. */
struct section {
	const struct recording *recording;
	struct reader reader;
	const char *label;
	FILE *out;
};

static const char *next_string(struct reader *reader)
{
	const char *string = read_counted_string(reader);
	return string ? string : "";
}

static void print_label(struct section *section)
{
	fprintf(section->out, "# %s\n", section->label);
}

static void print_string(struct section *section)
{
	fprintf(section->out, "# %s : %s\n", section->label, next_string(&section->reader));
}

static void print_number(struct section *section)
{
	fprintf(section->out, "# %s : %" PRIu64 "\n", section->label, read_u64(&section->reader));
}

static void print_cpu_count(struct section *section)
{
	const struct recording_origin *origin = &section->recording->origin;
	fprintf(section->out, "# nrcpus online : %u\n# nrcpus avail : %u\n", origin->cpus_online,
		origin->cpus_available);
}

static void print_memory(struct section *section)
{
	fprintf(section->out, "# total memory : %" PRIu64 " kB\n", read_u64(&section->reader));
}

static void print_command_line(struct section *section)
{
	const char *line = section->recording->origin.command_line;

	fputs("# cmdline : ", section->out);
	for (const char *next = line; next && *next; next++)
		fprintf(section->out, "%s%c", *next == '\'' ? "\\" : "", *next);
	fputs(line && *line ? " \n" : "\n", section->out);
}

/* perf asks the machine that it runs on, which need not be the one that recorded. */
static const char *pmu_name(const struct recording *recording, uint32_t type)
{
	struct reader reader = reader_of(recording->perf_file->features[FEATURE_PMU_MAPPINGS]);

	for (uint32_t count = read_u32(&reader); count && !reader.overrun; count--) {
		bool found = read_u32(&reader) == type;
		const char *name = read_counted_string(&reader);
		if (found)
			return name;
	}
	return type == PERF_TYPE_SOFTWARE ? "software" : NULL;
}

static void print_events(struct section *section)
{
	vector_for_each(event, &section->recording->events) {
		const char *joint = ", id = { ";
		fprintf(section->out, "# event : name = %s, ", event->name);
		for (struct reader ids = reader_of(event->ids); ids.left; joint = ", ")
			fprintf(section->out, "%s%" PRIu64, joint, read_u64(&ids));
		if (event->ids.size)
			fputs(" }", section->out);
		attr_text_print(&event->attr, pmu_name(section->recording, event->attr.type),
				section->out);
		fputc('\n', section->out);
	}
}

static void print_pmus(struct section *section)
{
	struct reader *reader = &section->reader;
	uint32_t count = read_u32(reader);

	fprintf(section->out, "# pmu mappings: %s", count ? "" : "not available");
	for (uint32_t i = 0; i < count && reader->left; i++) {
		uint32_t type = read_u32(reader);
		fprintf(section->out, "%s%s = %u", i ? ", " : "", next_string(reader), type);
	}
	fputc('\n', section->out);
}

static void print_groups(struct section *section)
{
	const struct recording *recording = section->recording;
	struct reader *reader = &section->reader;

	for (uint32_t count = read_u32(reader); count && reader->left; count--) {
		const char *name = next_string(reader);
		uint64_t leader = read_u32(reader), members = read_u32(reader);
		if (members < 2 || leader + members > recording->events.count)
			continue;
		fprintf(section->out, "# group: %s", strcmp(name, "{anon_group}") ? name : "");
		for (size_t i = 0; i < members; i++)
			fprintf(section->out, "%c%s", i ? ',' : '{',
				recording->events.items[leader + i].name);
		fputs("}\n", section->out);
	}
}

static void print_sample_times(struct section *section)
{
	uint64_t first = read_u64(&section->reader), last = read_u64(&section->reader);

	fprintf(section->out,
		"# time of first sample : %" PRIu64 ".%06" PRIu64 "\n"
		"# time of last sample : %" PRIu64 ".%06" PRIu64 "\n"
		"# sample duration : %10.3f ms\n",
		first / BILLION, first % BILLION / 1000, last / BILLION, last % BILLION / 1000,
		(double)(last - first) / 1e6);
}

static void print_clock_rate(struct section *section)
{
	fprintf(section->out, "# clockid frequency: %" PRIu64 " MHz\n",
		read_u64(&section->reader) * 1000);
}

static void print_compression(struct section *section)
{
	struct reader *reader = &section->reader;
	read_u32(reader);
	uint32_t method = read_u32(reader), level = read_u32(reader), ratio = read_u32(reader);

	fprintf(section->out, "# compressed : %s, level = %u, ratio = %u\n",
		method == 1 ? "Zstd" : "Unknown", level, ratio);
}

static void print_capabilities_of(const char *pmu, struct reader *reader, FILE *out)
{
	uint32_t count = read_u32(reader);

	fprintf(out, "# %s pmu capabilities: %s", pmu, count ? "" : "not available");
	for (uint32_t i = 0; i < count && reader->left; i++) {
		fprintf(out, "%s%s=", i ? ", " : "", next_string(reader));
		fputs(next_string(reader), out);
	}
	fputc('\n', out);
}

static void print_cpu_capabilities(struct section *section)
{
	print_capabilities_of("cpu", &section->reader, section->out);
}

/* A PMU's name follows its pairs of strings. */
static void print_capabilities(struct section *section)
{
	struct reader *reader = &section->reader;

	for (uint32_t count = read_u32(reader); count && reader->left; count--) {
		struct reader pairs = *reader;
		for (uint64_t left = 2 * (uint64_t)read_u32(reader); left && reader->left; left--)
			next_string(reader);
		print_capabilities_of(next_string(reader), &pairs, section->out);
	}
}

static const char *clock_name(uint32_t clock)
{
	static const char *const names[] = {
		[CLOCK_REALTIME] = "realtime",
		[CLOCK_MONOTONIC] = "monotonic",
		[CLOCK_MONOTONIC_RAW] = "monotonic_raw",
		[CLOCK_BOOTTIME] = "boottime",
		[CLOCK_TAI] = "tai",
	};
	return clock < ARRAY_SIZE(names) && names[clock] ? names[clock] : "(not found)";
}

static void print_reference_time(struct section *section)
{
	struct reader *reader = &section->reader;
	read_u32(reader);
	uint32_t clock = read_u32(reader);
	uint64_t wall = read_u64(reader), reading = read_u64(reader);

	char date[64] = "";
	struct tm parts;
	if (localtime_r(&(time_t){(time_t)(wall / BILLION)}, &parts))
		strftime(date, sizeof(date), "%F %T", &parts);
	unsigned microseconds = wall % BILLION / 1000;
	fprintf(section->out,
		"# clockid: %s (%u)\n"
		"# reference time: %s.%06u = %" PRIu64 ".%06u (TOD) = %" PRIu64 ".%09" PRIu64
		" (%s)\n",
		clock_name(clock), clock, date, microseconds, wall / BILLION, microseconds,
		reading / BILLION, reading % BILLION, clock_name(clock));
}

static void print_offer(struct section *section)
{
	fprintf(section->out, "# %s info available, use -I to display\n", section->label);
}

/* By the numbers of the sections, from 1. */
static const struct {
	const char *name;
	void (*print)(struct section *section);
	/* NULL for the name. */
	const char *label;
} forms[] = {
	{"TRACING_DATA", NULL, NULL},
	{"BUILD_ID", NULL, NULL},
	{"HOSTNAME", print_string, "hostname"},
	{"OSRELEASE", print_string, "os release"},
	{"VERSION", print_string, "perf version"},
	{"ARCH", print_string, "arch"},
	{"NRCPUS", print_cpu_count, NULL},
	{"CPUDESC", print_string, "cpudesc"},
	{"CPUID", print_string, "cpuid"},
	{"TOTAL_MEM", print_memory, NULL},
	{"CMDLINE", print_command_line, NULL},
	{"EVENT_DESC", print_events, NULL},
	{"CPU_TOPOLOGY", print_offer, NULL},
	{"NUMA_TOPOLOGY", print_offer, NULL},
	{"BRANCH_STACK", print_label, "contains samples with branch stack"},
	{"PMU_MAPPINGS", print_pmus, NULL},
	{"GROUP_DESC", print_groups, NULL},
	{"AUXTRACE", print_label, "contains AUX area data (e.g. instruction trace)"},
	{"STAT", print_label, "contains stat data"},
	{"CACHE", print_offer, NULL},
	{"SAMPLE_TIME", print_sample_times, NULL},
	{"MEM_TOPOLOGY", print_offer, NULL},
	{"CLOCKID", print_clock_rate, NULL},
	{"DIR_FORMAT", print_number, "directory data version"},
	{"BPF_PROG_INFO", NULL, NULL},
	{"BPF_BTF", NULL, NULL},
	{"COMPRESSED", print_compression, NULL},
	{"CPU_PMU_CAPS", print_cpu_capabilities, NULL},
	{"CLOCK_DATA", print_reference_time, NULL},
	{"HYBRID_TOPOLOGY", print_offer, NULL},
	{"PMU_CAPS", print_capabilities, NULL},
};

static void print_sections(const struct recording *recording, FILE *out)
{
	for (size_t i = 0; i < ARRAY_SIZE(forms); i++) {
		struct bytes bytes = recording->perf_file->features[i + 1];
		const char *label = forms[i].label ? forms[i].label : forms[i].name;
		if (bytes.data && forms[i].print)
			forms[i].print(&(struct section){recording, reader_of(bytes), label, out});
	}
}

static void print_missing(const struct perf_file *file, FILE *out)
{
	fputs("# missing features: ", out);
	for (size_t i = 0; i < ARRAY_SIZE(forms); i++)
		if (!file->features[i + 1].data)
			fprintf(out, "%s ", forms[i].name);
	fputc('\n', out);
}

struct hwt_error *header_print(const struct recording *recording, FILE *out)
{
	const struct perf_file *file = recording->perf_file;
	if (!file)
		return error_new(HWT_ERROR_USAGE, "%s: only a perf.data has a header (try info)",
				 recording->path);

	const struct perf_part *part = file->parts.items;
	bool is_stream = part->offset == PERF_PIPE_HEADER_SIZE;
	uint64_t offset = is_stream ? 0 : part->offset, size = is_stream ? 0 : part->records.size;
	char buffer[32];
	const char *date = ctime_r(&recording->origin.written_at, buffer);

	fprintf(out,
		"# ========\n# captured on    : %s# header version : 1\n"
		"# data offset    : %" PRIu64 "\n# data size      : %" PRIu64 "\n"
		"# feat offset    : %" PRIu64 "\n",
		date ? date : "\n", offset, size, offset + size);
	if (!is_stream) {
		print_sections(recording, out);
		print_missing(file, out);
	}
	fputs("# ========\n#\n", out);
	return fflush(out) ? error_os("cannot write the output") : NULL;
}
