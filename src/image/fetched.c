#include "image/fetched.h"

enum {
	FETCH_SIZE = 4096
};

static struct bytes piece_from(struct fetched_code *code, uint64_t address)
{
	struct bytes *piece = table_get(&code->pieces, address, 0);
	if (piece)
		return *piece;

	char buffer[FETCH_SIZE];
	size_t room = FETCH_SIZE - address % FETCH_SIZE;
	size_t size = code->reader.read(code->reader.context, address, buffer, room);

	size = MIN(size, room);
	const char *copy = arena_string(&code->arena, buffer, size);
	piece = arena_alloc(&code->arena, sizeof(*piece));
	if (!copy || !piece || !table_put(&code->pieces, address, 0, piece))
		return (struct bytes){0};
	return *piece = (struct bytes){(const uint8_t *)copy, size};
}

struct bytes fetched_code_at(struct fetched_code *code, uint64_t address)
{
	size_t offset = address % FETCH_SIZE;
	struct bytes page = piece_from(code, address - offset);

	/* Code can begin in the middle of a page. */
	if (offset >= page.size)
		return piece_from(code, address);
	return (struct bytes){page.data + offset, page.size - offset};
}

void fetched_code_free(struct fetched_code *code)
{
	table_free(&code->pieces);
	arena_free(&code->arena);
}
