/*
 * The FNV-1a hash. Begin with DIGEST_START and pass each result to the next call. It tells apart
 * what differs by accident, and is the same on every machine.
 */
#pragma once

#include <endian.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define DIGEST_START UINT64_C(0xcbf29ce484222325)

static inline uint64_t digest_bytes(uint64_t digest, const void *data, size_t size)
{
	for (size_t i = 0; i < size; i++)
		digest = (digest ^ ((const uint8_t *)data)[i]) * 0x100000001b3;
	return digest;
}

static inline uint64_t digest_number(uint64_t digest, uint64_t number)
{
	number = htole64(number);
	return digest_bytes(digest, &number, sizeof(number));
}

/* NULL adds nothing, which no string does. */
static inline uint64_t digest_string(uint64_t digest, const char *string)
{
	return string ? digest_bytes(digest, string, strlen(string) + 1) : digest;
}
