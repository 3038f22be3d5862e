#include "input/perf/bpf_programs.h"

#include <inttypes.h>
#include <linux/bpf.h>
#include <stdio.h>

#include "input/perf/file.h"

/* Bits that tell which of the kernel's arrays were stored. Their pointers are then offsets. */
enum {
	HAS_CODE = 1 << 0,
	HAS_ADDRESSES = 1 << 3,
	HAS_SIZES = 1 << 4,
	HAS_TAGS = 1 << 8,
	NEEDED = HAS_CODE | HAS_ADDRESSES | HAS_SIZES,
};

static struct reader array_at(struct bytes data, uint64_t offset, uint64_t size)
{
	struct reader reader = reader_of(data);
	read_bytes(&reader, offset);
	return reader_of(read_bytes(&reader, size));
}

static bool add_functions(struct bpf_programs *programs, const struct bpf_prog_info *info,
			  bool has_tags, struct bytes data)
{
	uint64_t count = MIN(info->nr_jited_ksyms, info->nr_jited_func_lens);
	struct reader code = array_at(data, info->jited_prog_insns, info->jited_prog_len);
	struct reader addresses = array_at(data, info->jited_ksyms, count * sizeof(uint64_t));
	struct reader sizes = array_at(data, info->jited_func_lens, count * sizeof(uint32_t));
	struct reader tags = array_at(data, info->prog_tags, has_tags ? count * BPF_TAG_SIZE : 0);

	while (addresses.left && sizes.left) {
		struct bpf_function function = {.address = read_u64(&addresses)};
		function.tag = __builtin_bswap64(tags.left ? read_u64(&tags)
							   : load_le(info->tag, BPF_TAG_SIZE));
		function.code = read_bytes(&code, read_u32(&sizes));
		if (!vector_push(&programs->functions, function))
			return false;
	}
	return true;
}

static int by_address(const void *left, const void *right)
{
	const struct bpf_function *a = left;
	const struct bpf_function *b = right;
	return COMPARE(a->address, b->address);
}

bool bpf_programs_read(struct bpf_programs *programs, const struct recording *recording)
{
	if (!recording->perf_file)
		return true;

	struct reader section = reader_of(recording->perf_file->features[FEATURE_BPF_PROG_INFO]);
	for (uint32_t count = read_u32(&section); count && !section.overrun; count--) {
		uint32_t info_size = read_u32(&section);
		uint32_t data_size = read_u32(&section);
		uint64_t arrays = read_u64(&section);
		struct bytes stored = read_bytes(&section, info_size);
		struct bytes data = read_bytes(&section, data_size);
		if (section.overrun || !stored.size || (arrays & NEEDED) != NEEDED)
			continue;

		struct bpf_prog_info info = {0};
		memcpy(&info, stored.data, MIN(stored.size, sizeof(info)));
		if (!add_functions(programs, &info, arrays & HAS_TAGS, data))
			return false;
	}
	vector_sort(&programs->functions, by_address);
	return true;
}

/* Addresses are used again, so the tag in the name tells the programs apart. */
struct bytes bpf_programs_find(const struct bpf_programs *programs, uint64_t address,
			       const char *name)
{
	const struct bpf_function *functions = programs->functions.items;
	size_t low = vector_count_leading(item, &programs->functions, item->address < address);

	for (; low < programs->functions.count && functions[low].address == address; low++) {
		char prefix[32];
		int length = snprintf(prefix, sizeof(prefix), "bpf_prog_%016" PRIx64,
				      functions[low].tag);
		if (strncmp(name, prefix, length) == 0)
			return functions[low].code;
	}
	return (struct bytes){0};
}

void bpf_programs_free(struct bpf_programs *programs)
{
	vector_free(&programs->functions);
}
