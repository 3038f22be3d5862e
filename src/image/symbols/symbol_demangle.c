#include "image/symbols/symbol_demangle.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

/* It brings ARRAY_SIZE too. */
#include <libiberty/demangle.h>

#define HEX_DIGITS "0123456789abcdef"
#define CAPITALS "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define PLAIN_IN_RUST CAPITALS "abcdefghijklmnopqrstuvwxyz0123456789_:"

enum {
	RUST_HASH_DIGITS = 16,
	/* With the "::h" before them. */
	RUST_HASH_LENGTH = RUST_HASH_DIGITS + 3,
};

struct escape {
	const char *code, *text;
};

/* Those that perf knows. It leaves a name with any other as it is. */
static const struct escape rust_escapes[] = {
	{"$C$", ","},	{"$SP$", "@"},	{"$BP$", "*"},	{"$RF$", "&"},	{"$LT$", "<"},
	{"$GT$", ">"},	{"$LP$", "("},	{"$RP$", ")"},	{"$u20$", " "}, {"$u27$", "'"},
	{"$u5b$", "["}, {"$u5d$", "]"}, {"$u7e$", "~"}, {"..", "::"},	{".", "-"},
};

static const struct escape *rust_escape_at(const char *text)
{
	for (size_t i = 0; i < ARRAY_SIZE(rust_escapes); i++)
		if (strncmp(text, rust_escapes[i].code, strlen(rust_escapes[i].code)) == 0)
			return &rust_escapes[i];
	return NULL;
}

/* A real hash has neither very few distinct digits nor all of them. */
static bool is_rust_hash(const char *text)
{
	if (strncmp(text, "::h", 3) != 0 || strspn(text + 3, HEX_DIGITS) != RUST_HASH_DIGITS)
		return false;
	int distinct = 0;
	for (const char *digit = HEX_DIGITS; *digit; digit++)
		distinct += strchr(text, *digit) != NULL;
	return distinct >= 5 && distinct <= 15;
}

/* Rust's legacy names are C++ names with escapes and a hash. NULL if this is not one. */
static char *unescape_rust(const char *name)
{
	size_t length = strlen(name);
	if (length <= RUST_HASH_LENGTH || !is_rust_hash(name + length - RUST_HASH_LENGTH) ||
	    strstr(name, "..."))
		return NULL;

	char *result = calloc(1, length);
	char *out = result;
	for (const char *in = name; result && in < name + length - RUST_HASH_LENGTH;) {
		const struct escape *escape = rust_escape_at(in);
		if (escape) {
			out = stpcpy(out, escape->text);
			in += strlen(escape->code);
		} else if (in[0] == '_' && in[1] == '$' && (in == name || in[-1] == ':')) {
			/* It is there only because a component cannot begin with an escape. */
			in++;
		} else if (strchr(PLAIN_IN_RUST, *in)) {
			*out++ = *in++;
		} else {
			free(result);
			return NULL;
		}
	}
	return result;
}

static char *demangle_ocaml(const char *name)
{
	if (strncmp(name, "caml", 4) != 0 || !strspn(name + 4, CAPITALS))
		return NULL;

	char *result = calloc(1, strlen(name));
	char *out = result;
	for (const char *in = name + 4; result && *in;) {
		if (in[0] == '_' && in[1] == '_') {
			*out++ = '.';
			in += 2;
		} else if (in[0] == '$' && strspn(in + 1, HEX_DIGITS "ABCDEF") >= 2) {
			*out++ = (char)strtoul((char[]){in[1], in[2], '\0'}, NULL, 16);
			in += 3;
		} else {
			*out++ = *in++;
		}
	}
	return result;
}

char *symbol_demangle(const char *name)
{
	/*
	 * perf asks the C++ runtime, which shows parameters. That also takes a C function `f` for
	 * the type `float`, which we do not follow.
	 */
	char *demangled = cplus_demangle_v3(name, DMGL_PARAMS);
	if (!demangled)
		return demangle_ocaml(name);

	char *rust = unescape_rust(demangled);
	if (!rust)
		return demangled;
	free(demangled);
	return rust;
}
