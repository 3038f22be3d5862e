/*
 * Reads the running kernel's code from /proc/kcore. An excerpt is all of that code, cut out of the
 * terabytes that the file spans. `record --kcore` saves one, and decoding on the recording machine
 * uses one directly.
 */
#pragma once

#include <elf.h>

#include "base/error.h"
#include "base/reader.h"
#include "base/vector.h"

enum {
	/* No function is taken to be longer. */
	KCORE_MAX_FUNCTION_SIZE = 256 << 10,
	KCORE_PAGE = 4096,
};

typedef VECTOR(uint64_t) address_list;

/* It is open if it has segments, so a zeroed one is closed. */
struct kcore {
	int fd;
	Elf64_Ehdr header;
	VECTOR(Elf64_Phdr) segments;
};

MUST_CHECK struct hwt_error *kcore_open(struct kcore *kcore);

/* Returns how many bytes there were. Where the kernel has nothing mapped, they are zero. */
size_t kcore_read(const struct kcore *kcore, uint64_t address, uint8_t *bytes, size_t size);

/* Whether this is only what the kernel fills unused memory with: zeros or traps. */
bool kcore_is_blank(struct bytes code);

/* An ELF core with the code at these addresses, which it sorts. file_unmap() releases it. */
MUST_CHECK struct hwt_error *kcore_excerpt(const struct kcore *kcore, address_list *functions,
					   struct bytes *core);

/* The same for all of the kernel, its modules and its BPF programs, as they are when traced. */
MUST_CHECK struct hwt_error *kcore_excerpt_read(struct bytes *core);

void kcore_close(struct kcore *kcore);
