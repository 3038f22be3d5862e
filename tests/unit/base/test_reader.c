#include "base/reader.h"
#include "unit.h"

/* Over the bytes of a literal, without its last NUL. */
#define READER(literal) (&(struct reader){(const uint8_t *)(literal), sizeof(literal) - 1, false})

TEST(integers_are_little_endian_and_unaligned)
{
	struct reader *reader = READER("\x81"
				       "\x02\x83"
				       "\x04\x05\x06\x87"
				       "\x08\x09\x0a\x0b\x0c\x0d\x0e\x8f"
				       "\x10\x11\x92");

	CHECK_EQUAL(read_u8(reader), 0x81);
	CHECK_EQUAL(read_u16(reader), 0x8302);
	CHECK_EQUAL(read_u32(reader), 0x87060504);
	CHECK_EQUAL(read_u64(reader), 0x8f0e0d0c0b0a0908);
	CHECK_EQUAL(read_le(reader, 3), 0x921110);
	CHECK(!reader->left && !reader->overrun);
}

TEST(a_read_past_the_end_gives_zero_and_so_do_all_after_it)
{
	struct reader *reader = READER("\x01\x02\x03");

	CHECK_EQUAL(read_u32(reader), 0);
	CHECK(reader->overrun);
	CHECK_EQUAL(read_u8(reader), 0);
	CHECK_EQUAL(read_bytes(reader, 0).size, 0);
	CHECK(reader->overrun);
}

TEST(no_size_wraps_around)
{
	struct reader *reader = READER("abc");

	CHECK_EQUAL(read_bytes(reader, UINT64_MAX).size, 0);
	CHECK(reader->overrun);
}

TEST(nothing_can_be_read_from_nothing)
{
	struct reader reader = reader_of((struct bytes){0});

	CHECK_EQUAL(read_bytes(&reader, 0).size, 0);
	CHECK(!reader.overrun);
	CHECK_STRING(read_string(&reader), "");
	CHECK(reader.overrun);
}

/* 12857 is 100 * 128 + 57. */
TEST(unsigned_leb128)
{
	CHECK_EQUAL(read_uleb(READER("\x02")), 2);
	CHECK_EQUAL(read_uleb(READER("\x7f")), 127);
	CHECK_EQUAL(read_uleb(READER("\x80\x01")), 128);
	CHECK_EQUAL(read_uleb(READER("\xb9\x64")), 12857);
	CHECK_EQUAL(read_uleb(READER("\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01")), UINT64_MAX);
}

TEST(signed_leb128)
{
	CHECK_EQUAL(read_sleb(READER("\x02")), 2);
	CHECK_EQUAL(read_sleb(READER("\x3f")), 63);
	CHECK_EQUAL(read_sleb(READER("\x40")), -64);
	CHECK_EQUAL(read_sleb(READER("\x7e")), -2);
	CHECK_EQUAL(read_sleb(READER("\xff\x00")), 127);
	CHECK_EQUAL(read_sleb(READER("\x81\x7f")), -127);
	CHECK_EQUAL(read_sleb(READER("\xff\x7e")), -129);
	CHECK_EQUAL(read_sleb(READER("\x80\x80\x80\x80\x80\x80\x80\x80\x80\x7f")), INT64_MIN);
}

TEST(leb128_that_is_too_long_or_cut_short)
{
	struct reader *reader = READER("\x85\x80\x80\x80\x80\x80\x80\x80\x80\x80\xff\x7f"
				       "\x81");

	CHECK_EQUAL(read_uleb(reader), 5);
	CHECK(reader->left == 1 && !reader->overrun);
	read_uleb(reader);
	CHECK(reader->overrun);
}

TEST(a_string_needs_its_nul_within_bounds)
{
	struct reader *reader = READER("one\0\0open");

	CHECK_STRING(read_string(reader), "one");
	CHECK_STRING(read_string(reader), "");
	CHECK(!reader->overrun);
	CHECK_STRING(read_string(reader), "");
	CHECK(reader->overrun);
}
