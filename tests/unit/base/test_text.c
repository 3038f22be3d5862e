#include "base/text.h"
#include "unit.h"

/* Checks what has been written, and starts afresh. */
#define CHECK_TEXT(text, expected)                                                                 \
	do {                                                                                       \
		text_append(text, "", 1);                                                          \
		CHECK(!(text)->failed);                                                            \
		CHECK_STRING((text)->data, expected);                                              \
		text_free(text);                                                                   \
	} while (0)

TEST(pieces_follow_one_another)
{
	struct text text = {0};

	text_puts(&text, "");
	text_puts(&text, "one");
	text_append(&text, ", two, three", 5);
	text_printf(&text, " and %d%s", 3, "!");
	CHECK_TEXT(&text, "one, two and 3!");
}

/* Among them is the length that fills the room and leaves none for vsnprintf's NUL. */
TEST(printf_is_whole_at_every_length)
{
	for (int length = 1; length < 70; length++) {
		struct text text = {0};
		text_puts(&text, "a");
		text_printf(&text, "%*s", length, "z");
		CHECK_EQUAL(text.size, 1 + length);
		CHECK_EQUAL(text.data[0], 'a');
		CHECK_EQUAL(text.data[length], 'z');
		text_free(&text);
	}
}

TEST(decimals_are_filled_on_the_left_and_never_cut)
{
	struct text text = {0};

	text_decimal(&text, 0, 0, ' ');
	CHECK_TEXT(&text, "0");
	text_decimal(&text, 1000, 9, '0');
	CHECK_TEXT(&text, "000001000");
	text_decimal(&text, 999, 4, ' ');
	CHECK_TEXT(&text, " 999");
	text_decimal(&text, UINT64_MAX, 3, ' ');
	CHECK_TEXT(&text, "18446744073709551615");
}

TEST(hex_is_in_lower_case_and_filled_with_spaces)
{
	struct text text = {0};

	text_hex(&text, 0, 0);
	CHECK_TEXT(&text, "0");
	text_hex(&text, 0x401000, 16);
	CHECK_TEXT(&text, "          401000");
	text_hex(&text, 0xfedcba9876543210, 1);
	CHECK_TEXT(&text, "fedcba9876543210");
}

TEST(padding_counts_from_the_start_of_the_column)
{
	struct text text = {0};

	text_puts(&text, "ab|cd");
	text_pad(&text, 3, 4);
	text_puts(&text, "|too long");
	text_pad(&text, 8, 4);
	CHECK_TEXT(&text, "ab|cd  |too long");
}

TEST(a_failure_to_grow_is_remembered)
{
	struct text text = {0};

	text_puts(&text, "kept");
	CHECK(!text_reserve(&text, SIZE_MAX / 2));
	CHECK(text_reserve(&text, 1000));
	CHECK(text.failed);
	CHECK(text.size == 4 && !memcmp(text.data, "kept", 4));
	text_free(&text);
}
