/*
 * Unit tests in C, for the parts that are easier to question directly than through the program.
 *
 * A file named test_*.c anywhere under this folder is built into the program `unit-tests`. Each
 * TEST() in it is a case, which test_unit.py runs in a process of its own:
 *
 *	TEST(an_empty_table_has_no_key)
 *	{
 *		struct table table = {0};
 *		CHECK(!table_get(&table, 1, 2));
 *		CHECK_EQUAL(table.count, 0);
 *	}
 *
 * The first check that fails ends the process, so checks can stand in helper functions too.
 */
#pragma once

#include <stdint.h>

struct unit_case {
	const char *file, *name;
	void (*run)(void);
	struct unit_case *next;
};

#define TEST(name)                                                                                 \
	static void name(void);                                                                    \
	__attribute__((constructor)) static void add_##name(void)                                  \
	{                                                                                          \
		static struct unit_case added = {__FILE__, #name, name, 0};                        \
		unit_add(&added);                                                                  \
	}                                                                                          \
	static void name(void)

#define CHECK(condition)                                                                           \
	((condition) ? (void)0 : unit_fail(__FILE__, __LINE__, "%s is false", #condition))

/* For integers of any type. */
#define CHECK_EQUAL(actual, expected)                                                              \
	unit_check_equal(__FILE__, __LINE__, #actual, (uint64_t)(actual), (uint64_t)(expected))

#define CHECK_STRING(actual, expected)                                                             \
	unit_check_string(__FILE__, __LINE__, #actual, (actual), (expected))

void unit_add(struct unit_case *added);

__attribute__((noreturn, format(printf, 3, 4))) void unit_fail(const char *file, int line,
							       const char *format, ...);

void unit_check_equal(const char *file, int line, const char *what, uint64_t actual,
		      uint64_t expected);
void unit_check_string(const char *file, int line, const char *what, const char *actual,
		       const char *expected);
