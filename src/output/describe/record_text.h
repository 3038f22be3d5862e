/* Prints single records of a perf.data in perf's words, for `dump` and for `script`. */
#pragma once

#include <stdio.h>

#include "image/image.h"
#include "input/perf_record.h"

/* "MMAP2" and the like, for the recorder's own types too. "UNKNOWN" if we have no name for it. */
const char *record_type_name(uint32_t type);

/* "PERF_RECORD_", the type and the fields, as `perf script --show-*-events` ends its lines. */
void record_text_print(const struct record *record, bool is_plain, FILE *out);

/* The same for a TEXT_POKE record, with the symbol at its address. */
void record_text_print_poke(const struct record *record, struct symbol symbol, FILE *out);

/* In lower-case hexadecimal. */
void build_id_print(const struct build_id *build_id, FILE *out);

/* As it is, which is perf's way, or as plain_text_print() has it. Then comes `end`. */
void name_print(const char *name, bool is_plain, const char *end, FILE *out);
