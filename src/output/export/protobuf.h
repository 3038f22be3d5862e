/*
 * Writes the wire format of protocol buffers, into room that the caller has made. Each function
 * returns the end of what it wrote. A nested message goes between protobuf_open() and
 * protobuf_close(), which fills in its length.
 */
#pragma once

#include <stdint.h>
#include <string.h>

#include "base/compiler.h"

enum {
	PROTOBUF_VARINT = 0,
	PROTOBUF_BYTES = 2,
	/* What the length of a large message takes. A varint may be padded. */
	PROTOBUF_LARGE = 4,
};

static ALWAYS_INLINE char *protobuf_varint(char *at, uint64_t value)
{
	for (; value > 0x7f; value >>= 7)
		*at++ = (char)(value | 0x80);
	*at++ = (char)value;
	return at;
}

static ALWAYS_INLINE char *protobuf_number(char *at, unsigned field, uint64_t value)
{
	return protobuf_varint(protobuf_varint(at, field << 3 | PROTOBUF_VARINT), value);
}

static inline char *protobuf_bytes(char *at, unsigned field, const char *data, size_t size)
{
	at = protobuf_varint(protobuf_varint(at, field << 3 | PROTOBUF_BYTES), size);
	return mempcpy(at, data, size);
}

static inline char *protobuf_string(char *at, unsigned field, const char *string)
{
	return protobuf_bytes(at, field, string, strlen(string));
}

/* Begins a message of less than 128 bytes, and returns where its body goes. */
static ALWAYS_INLINE char *protobuf_open(char *at, unsigned field)
{
	return protobuf_varint(at, field << 3 | PROTOBUF_BYTES) + 1;
}

static ALWAYS_INLINE char *protobuf_close(char *body, char *end)
{
	body[-1] = (char)(end - body);
	return end;
}

/* The same for less than 256 MiB. */
static inline char *protobuf_open_large(char *at, unsigned field)
{
	return protobuf_varint(at, field << 3 | PROTOBUF_BYTES) + PROTOBUF_LARGE;
}

static inline char *protobuf_close_large(char *body, char *end)
{
	size_t size = end - body;

	for (int i = -PROTOBUF_LARGE; i < 0; i++, size >>= 7)
		body[i] = (char)((size & 0x7f) | (i < -1 ? 0x80 : 0));
	return end;
}
