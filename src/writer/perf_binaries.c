#include "writer/perf_binaries.h"

#include <stdio.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/digest.h"
#include "base/file.h"
#include "base/output_file.h"
#include "base/path.h"
#include "code/locate.h"
#include "code/stand_in_id.h"
#include "input/jitdump.h"
#include "input/perf_format.h"
#include "writer/perf_bytes.h"
#include "writer/process_files.h"

static const char vdso_name[] = "[vdso]";
static const char narrow_vdso_name[] = "[vdso32]";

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

/* What matters here of an MMAP or MMAP2 record. */
struct mapped_code {
	bool is_user_code;
	int32_t pid;
	uint64_t start, size;
	/* A digest of the device and the inode. Never 0. */
	uint64_t identity;
	uint64_t inode;
	const char *path;
};

static struct mapped_code parse_mapping(struct bytes record)
{
	struct reader reader = reader_of(record);
	struct mapped_code code = {0};
	uint32_t type = read_u32(&reader);
	uint16_t misc = read_u16(&reader);

	code.is_user_code = (misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_USER &&
			    !(misc & PERF_RECORD_MISC_MMAP_DATA);
	read_u16(&reader);
	code.pid = (int32_t)read_u32(&reader);
	read_u32(&reader);
	code.start = read_u64(&reader);
	code.size = read_u64(&reader);
	read_u64(&reader);
	if (type == PERF_RECORD_MMAP2) {
		code.identity = read_u64(&reader) * UINT64_C(0x9e3779b97f4a7c15);
		code.inode = read_u64(&reader);
		code.identity += code.inode;
		/* The inode's generation, the protection and the flags. */
		read_bytes(&reader, 16);
	}
	code.identity |= UINT64_C(1) << 63;
	code.path = read_string(&reader);
	return code;
}

/* In `seen`, these stand beside the identities of a path's files. */
enum {
	KEY_LISTED,
	KEY_ANY_FILE,
};

/* The id that the build-id table has for a path, or NULL. */
static const struct build_id *listed_id(const struct binary_list *list, const char *path)
{
	return table_get(&list->seen, hash_of(path), KEY_LISTED);
}

/* Takes over the binary's contents. Returns its id as the list keeps it, or NULL. */
static const struct build_id *adopt(struct binary_list *list, struct named_binary binary,
				    uint64_t identity)
{
	const struct build_id *listed = listed_id(list, binary.path);
	struct build_id *id = arena_alloc(&list->paths, sizeof(*id));
	uint64_t hash = hash_of(binary.path);
	bool is_new = binary.id.size && !(listed && build_id_matches(listed, &binary.id));

	/* The table's id would also go to an earlier file of that path which has none. */
	binary.is_namesake =
		listed || (*binary.path == '/' && (is_stand_in_id(&binary.id) ||
						   table_get(&list->seen, hash, KEY_ANY_FILE)));
	bool fits =
		id && table_put(&list->seen, hash, identity, id) &&
		table_put(&list->seen, hash, KEY_ANY_FILE, id) &&
		(!is_new || ((binary.is_namesake || table_put(&list->seen, hash, KEY_LISTED, id)) &&
			     binary_list_add(list, binary)));
	if (!fits || !is_new)
		file_unmap(&binary.contents);
	if (fits)
		*id = binary.id;
	return fits ? id : NULL;
}

/* A 32-bit process has another vDSO than ours, which only its own memory shows. */
static bool note_vdso(struct binary_list *list, const struct mapped_code *code)
{
	const uint64_t largest = 1 << 20;
	bool is_narrow = code->start <= UINT32_MAX;
	struct named_binary vdso = {.path = is_narrow ? narrow_vdso_name : vdso_name};

	if (listed_id(list, vdso.path))
		return true;
	if (is_narrow)
		vdso.contents = process_memory(code->pid, code->start, MIN(code->size, largest));
	vdso.id = elf_build_id(is_narrow ? vdso.contents : own_vdso());
	return adopt(list, vdso, code->identity);
}

bool binary_list_add_vdso(struct binary_list *list, struct bytes contents)
{
	struct named_binary vdso = {.path = contents.data[EI_CLASS] == ELFCLASS32 ? narrow_vdso_name
										  : vdso_name};
	if (listed_id(list, vdso.path))
		return true;

	void *copy = mmap(NULL, contents.size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
			  -1, 0);
	if (copy == MAP_FAILED)
		return false;
	vdso.contents = (struct bytes){memcpy(copy, contents.data, contents.size), contents.size};
	vdso.id = elf_build_id(contents);
	if (!vdso.id.size)
		vdso.id = stand_in_id_of(contents);
	return adopt(list, vdso, KEY_LISTED);
}

static bool is_same_file(const char *one, const char *other)
{
	struct stat a, b;
	return stat(one, &a) == 0 && stat(other, &b) == 0 && a.st_dev == b.st_dev &&
	       a.st_ino == b.st_ino;
}

static void note_doubt(struct file_doubt *doubt, const char *path)
{
	if (!doubt->count++)
		snprintf(doubt->first, sizeof(doubt->first), "%s", path);
}

/* Devices, and the high bits of inodes, differ between an overlay and the file system under it. */
static bool has_inode_of(const struct mapped_code *code, const char *path)
{
	struct stat status;
	return stat(path, &status) == 0 &&
	       (!code->inode || (uint32_t)status.st_ino == (uint32_t)code->inode);
}

/* A file that is rewritten keeps its inode, and a new one can get that of the old. */
static uint64_t version_of(const char *path)
{
	struct stat status;
	if (stat(path, &status) < 0)
		return 0;
	return digest_number(digest_number(status.st_size, status.st_mtim.tv_sec),
			     status.st_mtim.tv_nsec) >>
	       1;
}

static const struct build_id *read_file(struct binary_list *list, const struct mapped_code *code,
					const char *way, uint64_t identity)
{
	struct named_binary binary = {.path = code->path, .contents = map_binary(way)};
	bool is_foreign = binary.contents.size && !is_same_file(way, code->path);

	binary.id = elf_build_id(binary.contents);
	if (is_jitdump_path(code->path)) {
		if (is_foreign)
			note_doubt(&list->doubts.jit_files, code->path);
	} else if (!binary.id.size && binary.contents.size &&
		   (is_foreign || listed_id(list, code->path))) {
		binary.id = stand_in_id_of(binary.contents);
	}
	return adopt(list, binary, identity);
}

static const struct build_id *note_file(struct binary_list *list, const struct mapped_code *code)
{
	char way[PATH_MAX];
	uint64_t hash = hash_of(code->path);
	const struct build_id *last = table_get(&list->seen, hash, code->identity);

	bool is_alive = process_file_path(way, code->pid, code->path);
	bool is_mapped_file = has_inode_of(code, way);
	if (last && !is_mapped_file)
		return last;

	/* Once the process is gone, our own file of that name is only a guess. */
	if (!is_alive && !is_mapped_file) {
		const struct build_id *listed = listed_id(list, code->path);
		if (access(code->path, F_OK) == 0)
			note_doubt(&list->doubts.guessed, code->path);
		if (listed)
			return table_put(&list->seen, hash, code->identity, (void *)listed) ? listed
											    : NULL;
	}

	uint64_t version = code->identity ^ version_of(way);
	const struct build_id *id = table_get(&list->seen, hash, version);
	if (!id)
		id = read_file(list, code, way, version);
	return id && table_put(&list->seen, hash, code->identity, (void *)id) ? id : NULL;
}

/* A JIT in a container writes its list of names to a /tmp of its own. */
static bool note_anonymous_code(struct binary_list *list, const struct mapped_code *code)
{
	char way[PATH_MAX];
	if (table_get(&list->seen, hash_of(code->path), (uint32_t)code->pid))
		return true;
	if (process_file_path(way, code->pid, "/tmp") && !is_same_file(way, "/tmp"))
		note_doubt(&list->doubts.jit_files, "/tmp/perf-PID.map");
	return table_put(&list->seen, hash_of(code->path), (uint32_t)code->pid, list);
}

bool binary_list_note_mapping(struct binary_list *list, struct bytes record, bool native,
			      struct build_id *own_id)
{
	struct mapped_code code = parse_mapping(record);

	if (code.is_user_code && native && strcmp(code.path, vdso_name) == 0)
		return note_vdso(list, &code);
	if (code.is_user_code && strcmp(code.path, "//anon") == 0)
		return note_anonymous_code(list, &code);
	if (!code.is_user_code || code.path[0] != '/' || code.path[1] == '/')
		return true;

	const struct build_id *id = note_file(list, &code), *listed = listed_id(list, code.path);
	if (id && !(listed && build_id_matches(listed, id)))
		*own_id = *id;
	return id != NULL;
}

void binary_stamp_mapping(uint8_t *record, const struct build_id *id)
{
	enum {
		MISC_OFFSET = 4,
		IDENTITY_OFFSET = 40
	};
	if (!id->size || load_le(record, 4) != PERF_RECORD_MMAP2)
		return;

	uint16_t misc = htole16(load_le(record + MISC_OFFSET, 2) | PERF_RECORD_MISC_MMAP_BUILD_ID);
	uint32_t size = htole32(id->size);
	memcpy(record + MISC_OFFSET, &misc, sizeof(misc));
	memcpy(record + IDENTITY_OFFSET, &size, sizeof(size));
	memcpy(record + IDENTITY_OFFSET + sizeof(size), id->bytes, BUILD_ID_MAX_SIZE);
}

void binary_put_entry(struct text *out, const struct named_binary *binary)
{
	const int32_t host_pid = -1;
	if (binary->is_namesake)
		return;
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

static bool has_id(const char *path, const struct build_id *wanted)
{
	struct bytes contents = map_binary(path);
	struct build_id id = is_stand_in_id(wanted) && contents.size ? stand_in_id_of(contents)
								     : elf_build_id(contents);

	file_unmap(&contents);
	return build_id_matches(wanted, &id);
}

/* A hard link costs no room. But the file may be gone, replaced or rewritten since it was read. */
static bool copy_binary(const struct named_binary *binary, char *copy)
{
	make_folders(copy);
	if (binary->path[0] != '/')
		return save(copy, binary->contents.size ? binary->contents : own_vdso());

	bool is_there = !is_stand_in_id(&binary->id) && has_id(binary->path, &binary->id);
	if (is_there && link(binary->path, copy) == 0)
		return true;

	struct bytes present = is_there ? map_binary(binary->path) : (struct bytes){0};
	bool saved = save(copy, is_there ? present : binary->contents);
	file_unmap(&present);
	if (saved && has_id(copy, &binary->id))
		return true;
	unlink(copy);
	return false;
}

/* The copy is CACHE/PATH/ID/elf, and CACHE/.build-id/ID, split after two digits, leads there. */
static void cache_binary(const struct named_binary *binary, const char *cache)
{
	bool is_vdso =
		strcmp(binary->path, vdso_name) == 0 || strcmp(binary->path, narrow_vdso_name) == 0;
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
	vector_for_each(binary, &list->all)
		file_unmap(&binary->contents);
	vector_free(&list->all);
	table_free(&list->seen);
	arena_free(&list->paths);
}
