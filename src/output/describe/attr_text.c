#include "output/describe/attr_text.h"

#include <inttypes.h>

#include "base/compiler.h"
#include "base/reader.h"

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

void attr_text_print(const struct perf_event_attr *attr, const char *pmu, FILE *out)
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
