#include "image/locate/kernel_search.h"

#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/path.h"
#include "image/locate/debuginfod.h"
#include "image/locate/locate.h"
#include "input/inflate.h"

struct search {
	struct image *image;
	kernel_file_check *check;
	struct bytes *contents;
	enum image_state state;
};

static bool has_type(const char *path, mode_t type)
{
	struct stat status;
	return stat(path, &status) == 0 && (status.st_mode & S_IFMT) == type;
}

static enum image_state judge(struct search *search, struct bytes contents)
{
	struct elf_file file;
	if (!elf_file_open(&file, contents))
		return IMAGE_UNREADABLE;

	const struct build_id *wanted = &search->image->build_id;
	struct build_id actual = elf_build_id(contents);
	enum image_state state = IMAGE_WRONG_BUILD_ID;
	if (!wanted->size || build_id_matches(wanted, &actual))
		state = search->check(search->image, &file, contents) ? IMAGE_FOUND
								      : IMAGE_UNREADABLE;
	elf_file_close(&file);
	return state;
}

static enum image_state examine(struct search *search, const char *path)
{
	if (!has_type(path, S_IFREG))
		return file_is_special(path) ? IMAGE_UNREADABLE : IMAGE_NOT_FOUND;
	struct hwt_error *error = inflate_map_binary(path, search->contents);
	if (error) {
		/* That a file cannot be opened is told with the other places that were tried. */
		if (error->code == HWT_ERROR_OS)
			error_free(error);
		else
			image_note_flaw(search->image, error);
		return IMAGE_UNREADABLE;
	}
	enum image_state state = judge(search, *search->contents);
	if (state != IMAGE_FOUND) {
		file_unmap(search->contents);
		*search->contents = (struct bytes){0};
	}
	return state;
}

PRINTF_LIKE(2) static void look_at(struct search *search, const char *format, ...)
{
	if (search->state == IMAGE_FOUND)
		return;
	char path[PATH_MAX];
	va_list arguments;
	va_start(arguments, format);
	bool fits = path_vformat(path, format, arguments);
	va_end(arguments);
	if (!fits)
		return;

	enum image_state outcome = examine(search, path);
	image_note_attempt(search->image, path, outcome);
	if (outcome != IMAGE_NOT_FOUND)
		search->state = outcome;
}

/* The debug file comes first, as the installed one has no symbols or lines to speak of. */
static void ask_servers(struct search *search)
{
	static const enum debuginfod_file files[] = {DEBUGINFOD_DEBUG_FILE, DEBUGINFOD_EXECUTABLE};
	struct image *image = search->image;
	struct debuginfod_answer answer = {0};

	for (size_t i = 0; i < ARRAY_SIZE(files) && search->state != IMAGE_FOUND; i++) {
		answer = debuginfod_fetch(&image->search, &image->build_id, files[i]);
		if (answer.path)
			look_at(search, "%s", answer.path);
		free(answer.path);
	}
	if (*answer.failure)
		image_note_attempt(image, answer.failure, IMAGE_NOT_FOUND);
}

/* An entry of the cache is a folder of files, or in old caches the binary itself. */
static void look_in_cache(struct search *search, const char *folder, const char *subfolder)
{
	struct build_id_text id = build_id_text(&search->image->build_id);
	char entry[PATH_MAX];
	if (folder && *id.digits &&
	    path_format(entry, "%s%s/.build-id/%.2s/%s", folder, subfolder, id.digits,
			id.digits + 2))
		look_at(search, "%s%s", entry, has_type(entry, S_IFREG) ? "" : "/elf");
}

static void look_in_caches(struct search *search)
{
	look_in_cache(search, search->image->search.symfs, "/.debug");
	look_in_cache(search, search->image->search.build_id_directory, "");
}

/* The debug files of kernels and modules keep their code, in most distributions. */
static void look_among_debug_files(struct search *search)
{
	struct build_id_text id = build_id_text(&search->image->build_id);
	if (*id.digits)
		look_at(search, "%s/usr/lib/debug/.build-id/%.2s/%s.debug",
			image_root(search->image), id.digits, id.digits + 2);
}

static void look_by_release(struct search *search, const char *root, const char *release)
{
	look_at(search, "%s/boot/vmlinux-%s", root, release);
	look_at(search, "%s/usr/lib/debug/boot/vmlinux-%s", root, release);
	look_at(search, "%s/lib/modules/%s/build/vmlinux", root, release);
	look_at(search, "%s/usr/lib/debug/lib/modules/%s/vmlinux", root, release);
	look_at(search, "%s/usr/lib/debug/boot/vmlinux-%s.debug", root, release);
}

static void look_for_vmlinux(struct search *search, const struct image *kernel)
{
	const char *root = image_root(kernel);

	look_in_caches(search);
	if (*kernel->name == '/')
		look_at(search, "%s%s", root, kernel->name);
	look_at(search, "%s/vmlinux", *root ? root : ".");
	look_at(search, "%s/boot/vmlinux", root);
	if (kernel->kernel.release)
		look_by_release(search, root, kernel->kernel.release);
	look_among_debug_files(search);
	ask_servers(search);
}

enum image_state search_vmlinux(struct image *kernel, kernel_file_check *check,
				struct bytes *contents)
{
	struct search search = {kernel, check, contents, IMAGE_NOT_FOUND};

	if (kernel->search.vmlinux)
		look_at(&search, "%s", kernel->search.vmlinux);
	/* Without a build id, nothing shows that a kernel of this machine is the one that ran. */
	else if (kernel->build_id.size || kernel->search.symfs)
		look_for_vmlinux(&search, kernel);
	return search.state;
}

/* An installed module is for this machine's kernel, unless something shows otherwise. */
static bool can_trust_path(const struct image *module)
{
	const char *path = module->kernel.path;
	bool is_installed =
		strstr(path, "/lib/modules/") == path || strstr(path, "/usr/lib/modules/") == path;
	return module->build_id.size || module->search.symfs || !is_installed ||
	       module->symbol_owner->kernel.is_running_build;
}

/* A copy of a module is often packed in another way than the original. */
static void look_by_path(struct search *search, const char *root, const char *path)
{
	static const char *const endings[] = {".ko", ".ko.xz", ".ko.zst", ".ko.gz"};
	const char *ending = strstr(strrchr(path, '/'), ".ko");
	char other[PATH_MAX];

	look_at(search, "%s%s", root, path);
	for (size_t i = 0; ending && i < ARRAY_SIZE(endings); i++)
		if (strcmp(ending, endings[i]) != 0 &&
		    path_format(other, "%s%.*s%s", root, (int)(ending - path), path, endings[i]) &&
		    has_type(other, S_IFREG))
			look_at(search, "%s", other);
}

enum image_state search_module(struct image *module, kernel_file_check *check,
			       struct bytes *contents)
{
	struct search search = {module, check, contents, IMAGE_NOT_FOUND};

	look_in_caches(&search);
	if (*module->kernel.path == '/' && can_trust_path(module))
		look_by_path(&search, image_root(module), module->kernel.path);
	look_among_debug_files(&search);
	ask_servers(&search);
	return search.state;
}
