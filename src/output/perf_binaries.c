#include "output/perf_binaries.h"

#include <sys/auxv.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/output_file.h"
#include "code/locate.h"
#include "input/perf_format.h"
#include "output/perf_bytes.h"

static const char vdso_name[] = "[vdso]";

static struct bytes own_vdso(void)
{
	/* NOLINTNEXTLINE(performance-no-int-to-ptr): the kernel hands it over as a number. */
	const Elf64_Ehdr *header = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
	if (!header || header->e_ident[EI_CLASS] != ELFCLASS64)
		return (struct bytes){0};
	return (struct bytes){(const uint8_t *)header,
			      header->e_shoff + (size_t)header->e_shnum * header->e_shentsize};
}

/* Empty if the file cannot be read. */
static struct bytes map_binary(const char *path)
{
	struct bytes contents;
	error_free(file_map(path, &contents));
	return contents;
}

static struct build_id read_build_id(const char *path)
{
	if (strcmp(path, vdso_name) == 0)
		return elf_build_id(own_vdso());
	struct bytes contents = map_binary(path);
	struct build_id id = elf_build_id(contents);
	file_unmap(&contents);
	return id;
}

static uint64_t hash_of(const char *path)
{
	uint64_t hash = UINT64_C(0xcbf29ce484222325);
	for (; *path; path++)
		hash = (hash ^ (uint8_t)*path) * UINT64_C(0x100000001b3);
	return hash;
}

bool binary_list_add(struct binary_list *list, struct named_binary binary)
{
	if (!binary.id.size)
		return true;
	binary.path = arena_string(&list->paths, binary.path, strlen(binary.path));
	return binary.path && vector_push(&list->all, binary);
}

bool binary_list_note_mapping(struct binary_list *list, struct bytes record, bool native)
{
	struct reader reader = reader_of(record);
	uint32_t type = read_u32(&reader);
	uint16_t misc = read_u16(&reader);
	/* The record's size, the pid and the tid. */
	read_bytes(&reader, 10);
	uint64_t start = read_u64(&reader);
	/* The size and the offset, and in MMAP2 the file's identity, the protection and flags. */
	read_bytes(&reader, type == PERF_RECORD_MMAP2 ? 48 : 16);
	const char *path = read_string(&reader);

	bool is_file = path[0] == '/' && path[1] != '/';
	/* A 32-bit process has another vDSO. */
	bool is_our_vdso = native && start > UINT32_MAX && strcmp(path, vdso_name) == 0;
	if ((misc & PERF_RECORD_MISC_CPUMODE_MASK) != PERF_RECORD_MISC_USER ||
	    misc & PERF_RECORD_MISC_MMAP_DATA || !(is_file || is_our_vdso))
		return true;

	uint64_t hash = hash_of(path);
	if (table_get(&list->seen, hash, strlen(path)))
		return true;
	return table_put(&list->seen, hash, strlen(path), list) &&
	       binary_list_add(list, (struct named_binary){path, read_build_id(path), false});
}

void binary_put_entry(struct text *out, const struct named_binary *binary)
{
	const int32_t host_pid = -1;
	uint16_t mode = binary->kernel ? PERF_RECORD_MISC_KERNEL : PERF_RECORD_MISC_USER;
	size_t path_size = strlen(binary->path) + 1;
	/* The fixed part leaves the path 4 bytes off a multiple of 8. */
	size_t body_size = padded_size(4 + BUILD_ID_MAX_SIZE + 4 + path_size);
	size_t end = out->size + PERF_RECORD_HEADER_SIZE + body_size;
	put_record_header(out, TOOL_RECORD_BUILD_ID, mode | PERF_BUILD_ID_HAS_SIZE, body_size);
	put_u32(out, host_pid);
	put_bytes(out, binary->id.bytes, BUILD_ID_MAX_SIZE);
	put_u32(out, binary->id.size);
	put_bytes(out, binary->path, path_size);
	if (!out->failed)
		put_bytes(out, &(uint64_t){0}, end - out->size);
}

/* Makes the folders that lead to a file. */
static void make_folders(char *path)
{
	for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
		*slash = 0;
		mkdir(path, 0755);
		*slash = '/';
	}
}

static bool save(const char *path, struct bytes contents)
{
	struct hwt_error *error =
		output_file_save(path, OUTPUT_PRIVATE, contents.data, contents.size);
	bool saved = !error;
	error_free(error);
	return saved;
}

/* A hard link costs no room. The file may have been replaced since its id was read. */
static bool copy_binary(const struct named_binary *binary, char *copy)
{
	make_folders(copy);
	if (binary->path[0] != '/')
		return save(copy, own_vdso());
	struct bytes contents = map_binary(binary->path);
	struct build_id id = elf_build_id(contents);
	bool copied = build_id_matches(&binary->id, &id) &&
		      (link(binary->path, copy) == 0 || save(copy, contents));
	file_unmap(&contents);
	return copied;
}

/* The copy is CACHE/PATH/ID/elf, and CACHE/.build-id/ID, split after two digits, leads there. */
static void cache_binary(const struct named_binary *binary, const char *cache)
{
	bool is_vdso = strcmp(binary->path, vdso_name) == 0;
	if (!is_vdso && binary->path[0] != '/')
		return;
	const char *place = binary->path + !is_vdso;
	const char *member = is_vdso ? "vdso" : "elf";
	struct build_id_text id = build_id_text(&binary->id);
	char copy[PATH_MAX], entry[PATH_MAX], target[PATH_MAX];
	if (!path_format(copy, "%s/%s/%s/%s", cache, place, id.digits, member) ||
	    !path_format(entry, "%s/.build-id/%.2s/%s", cache, id.digits, id.digits + 2) ||
	    !path_format(target, "../../%s/%s", place, id.digits))
		return;
	if (access(entry, F_OK) == 0 || (access(copy, F_OK) < 0 && !copy_binary(binary, copy)))
		return;
	make_folders(entry);
	/* A link that leads nowhere may be in the way. */
	unlink(entry);
	if (symlink(target, entry) < 0)
		unlink(copy);
}

void binary_list_cache(const struct binary_list *list, const char *directory)
{
	vector_for_each(binary, &list->all)
		cache_binary(binary, directory);
}

void binary_list_free(struct binary_list *list)
{
	vector_free(&list->all);
	table_free(&list->seen);
	arena_free(&list->paths);
}
