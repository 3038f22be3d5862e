/*
 * The one way to read binary input: little-endian, unaligned and bounds-checked. A read past the
 * end gives zero and sets `overrun`, so a parser reads a whole structure and checks once.
 */
#pragma once

#include <endian.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

struct bytes {
	const uint8_t *data;
	size_t size;
};

struct reader {
	const uint8_t *next;
	size_t left;
	bool overrun;
};

/* Unchecked, for callers that have counted. `size` is at most 8. */
static inline uint64_t load_le(const uint8_t *data, size_t size)
{
	uint64_t value = 0;
	memcpy(&value, data, size);
	return le64toh(value);
}

static inline struct reader reader_of(struct bytes bytes)
{
	return (struct reader){bytes.data, bytes.size, false};
}

/* The next `size` bytes, or none if there are fewer. */
static inline struct bytes read_bytes(struct reader *reader, uint64_t size)
{
	if (size > reader->left) {
		reader->left = 0;
		reader->overrun = true;
		return (struct bytes){reader->next, 0};
	}
	struct bytes bytes = {reader->next, size};
	if (size) {
		reader->next += size;
		reader->left -= size;
	}
	return bytes;
}

static inline uint64_t read_le(struct reader *reader, size_t size)
{
	struct bytes bytes = read_bytes(reader, size);
	return bytes.size ? load_le(bytes.data, size) : 0;
}

static inline uint8_t read_u8(struct reader *reader)
{
	return (uint8_t)read_le(reader, 1);
}

static inline uint16_t read_u16(struct reader *reader)
{
	return (uint16_t)read_le(reader, 2);
}

static inline uint32_t read_u32(struct reader *reader)
{
	return (uint32_t)read_le(reader, 4);
}

static inline uint64_t read_u64(struct reader *reader)
{
	return read_le(reader, 8);
}

/* LEB128: seven bits a byte, the lowest first. Those past the 64th are lost. */
static inline uint64_t read_leb(struct reader *reader, bool is_signed)
{
	uint64_t value = 0, weight = 1;
	uint8_t byte;

	do {
		byte = read_u8(reader);
		value += (byte & 0x7f) * weight;
		weight <<= 7;
	} while (byte & 0x80);
	return is_signed && byte & 0x40 ? value - weight : value;
}

static inline uint64_t read_uleb(struct reader *reader)
{
	return read_leb(reader, false);
}

static inline int64_t read_sleb(struct reader *reader)
{
	return (int64_t)read_leb(reader, true);
}

/* A string that ends in a NUL, which is consumed. Empty if there is no NUL. */
static inline const char *read_string(struct reader *reader)
{
	size_t length = reader->left ? strnlen((const char *)reader->next, reader->left) : 0;
	struct bytes bytes = read_bytes(reader, length + 1);
	return bytes.size ? (const char *)bytes.data : "";
}
