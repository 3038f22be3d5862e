#include "code/inflate.h"

#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>
#include <zstd.h>

#include "base/file.h"

/* The kernel loads no larger module. */
#define MAX_INFLATED_SIZE INT32_MAX

static bool succeeded(struct hwt_error *error)
{
	if (!error)
		return true;
	error_free(error);
	return false;
}

/* libdw is not always built with zstd. */
static bool inflate_zstd(struct bytes packed, int out)
{
	ZSTD_DStream *stream = ZSTD_createDStream();
	ZSTD_inBuffer input = {packed.data, packed.size, 0};
	uint8_t buffer[1 << 14];
	size_t pending = 1;

	for (size_t total = 0; stream && pending && total <= MAX_INFLATED_SIZE;) {
		ZSTD_outBuffer output = {buffer, sizeof(buffer), 0};
		pending = ZSTD_decompressStream(stream, &output, &input);
		if (ZSTD_isError(pending) || (!output.pos && input.pos == input.size))
			break;
		if (write(out, buffer, output.pos) != (ssize_t)output.pos) {
			pending = 1;
			break;
		}
		total += output.pos;
	}
	ZSTD_freeDStream(stream);
	return !pending;
}

static bool inflate_with_libdw(const char *path, int out)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	if (fd < 0)
		return false;
	elf_version(EV_CURRENT);
	Elf *elf = dwelf_elf_begin(fd);
	size_t size;
	const char *data = elf && elf_kind(elf) == ELF_K_ELF ? elf_rawfile(elf, &size) : NULL;
	bool ok = data && write(out, data, size) == (ssize_t)size;
	elf_end(elf);
	close(fd);
	return ok;
}

bool inflate_map(const char *path, struct bytes *contents)
{
	if (!succeeded(file_map(path, contents)))
		return false;
	if (contents->size < SELFMAG || !memcmp(contents->data, ELFMAG, SELFMAG))
		return true;

	struct bytes packed = *contents;
	*contents = (struct bytes){0};
	bool is_zstd = load_le(packed.data, sizeof(uint32_t)) == ZSTD_MAGICNUMBER;
	int out = memfd_create("inflated", MFD_CLOEXEC);
	bool ok = out >= 0 &&
		  (is_zstd ? inflate_zstd(packed, out) : inflate_with_libdw(path, out)) &&
		  succeeded(file_map_fd(out, path, contents));
	if (out >= 0)
		close(out);
	file_unmap(&packed);
	return ok;
}
