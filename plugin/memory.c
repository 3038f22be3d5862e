#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/compiler.h"
#include "plugin.h"

enum {
	MAX_STRINGS = 1 << 20
};

static bool is_readable(const char *host_address)
{
	char byte;
	struct iovec to = {&byte, 1}, from = {(char *)host_address, 1};
	return host_address &&
	       (process_vm_readv(getpid(), &to, 1, &from, 1, 0) == 1 || errno != EFAULT);
}

size_t memory_read(const void *host_address, void *bytes, size_t size)
{
	const char *start = host_address;
	size_t readable = 0;

	while (readable < size && is_readable(start + readable))
		readable += PAGE - (uintptr_t)(start + readable) % PAGE;
	readable = MIN(readable, size);
	if (readable)
		memcpy(bytes, start, readable);
	return readable;
}

bool memory_word(uint64_t address, uint64_t *word)
{
	*word = 0;
	return memory_read(in_host(address), word, word_size()) == word_size();
}

char *memory_string(uint64_t address)
{
	for (uint64_t at = address; is_readable(in_host(at)); at += PAGE - at % PAGE)
		if (memchr(in_host(at), '\0', PAGE - at % PAGE))
			return in_host(address);
	return NULL;
}

/* Linux takes a null array for an empty one. */
char **memory_strings(uint64_t address)
{
	size_t count = 0;

	for (uint64_t word = address; word; count += word != 0)
		if (count == MAX_STRINGS || !memory_word(address + count * word_size(), &word))
			return NULL;

	char **strings = calloc(count + 1, sizeof(*strings));
	for (size_t i = 0; strings && i < count; i++) {
		uint64_t word;
		if (!memory_word(address + i * word_size(), &word) ||
		    !(strings[i] = memory_string(word))) {
			free(strings);
			return NULL;
		}
	}
	return strings;
}
