/*
 * A byte that is 'z' for an archive as it is, a byte that picks the command, and the archive. With
 * any other first byte it is a bare tar file, as compression and checksums would undo all
 * mutations.
 */
#include <stdio.h>

#include "base/text.h"
#include "common.h"

enum {
	TAR_BLOCK = 512,
	CHECKSUM_OFFSET = 148,
	CHECKSUM_SIZE = 8,
	MAGIC_OFFSET = 257,
};

/* A header is known by its magic, so that one without keeps a wrong checksum. */
static void mend_checksum(char block[TAR_BLOCK])
{
	unsigned sum = 0;

	if (memcmp(block + MAGIC_OFFSET, "ustar", strlen("ustar")) != 0)
		return;
	memset(block + CHECKSUM_OFFSET, ' ', CHECKSUM_SIZE);
	for (size_t i = 0; i < TAR_BLOCK; i++)
		sum += (uint8_t)block[i];
	snprintf(block + CHECKSUM_OFFSET, CHECKSUM_SIZE, "%06o", sum & 0777777);
}

/* One frame of raw blocks, which costs far less than a compressor's set-up. */
static void wrap_in_frame(struct bytes tar, struct text *frame)
{
	static const char header[] = {0x28, (char)0xb5, 0x2f, (char)0xfd, 0, 0};
	struct reader reader = reader_of(tar);

	text_append(frame, header, sizeof(header));
	while (reader.left) {
		struct bytes part = read_bytes(&reader, MIN(reader.left, TAR_BLOCK));
		uint32_t size_and_last = htole32(part.size << 3 | !reader.left);
		char block[TAR_BLOCK] = {0};

		memcpy(block, part.data, part.size);
		mend_checksum(block);
		text_append(frame, (const char *)&size_and_last, 3);
		text_append(frame, block, part.size);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct reader input = reader_of((struct bytes){data, size});
	uint8_t form = read_u8(&input), choice = read_u8(&input);
	struct bytes archive = read_bytes(&input, input.left);
	struct text frame = {0};

	if (form != 'z') {
		wrap_in_frame(archive, &frame);
		archive = (struct bytes){(const uint8_t *)frame.data, frame.size};
	}
	fuzz_write("archive", archive);
	fuzz_use_recording(choice, "archive", true);
	text_free(&frame);
	return 0;
}
