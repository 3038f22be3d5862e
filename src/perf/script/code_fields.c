/* The fields that show the code at an address: its instruction, and its source. */
#include <inttypes.h>

#include "base/path.h"
#include "perf/script/printer.h"

struct instruction code_instruction(struct printer *printer, const struct mapping *mapping,
				    uint64_t address, enum isa isa)
{
	struct bytes code = mapping ? mapping_code(mapping, address) : (struct bytes){0};
	struct instruction instruction;

	printer->code.decoder.predicated = 0;
	return code.size && isa_decode(&printer->code.decoder, code, address, isa, &instruction)
		       ? instruction
		       : (struct instruction){0};
}

void code_put_bytes(struct text *text, struct bytes code)
{
	for (size_t i = 0; i < code.size; i++)
		text_printf(text, "%s%02x", i ? " " : "", code.data[i]);
}

void code_put_disassembly(struct printer *printer, struct text *text, struct bytes code,
			  uint64_t address, enum isa isa)
{
	size_t start = text->size;
	struct hwt_error *error =
		disassemble(&printer->code.disassembler, code, address, isa, text);

	if (error)
		printer_fail(printer, error);
	else if (text->size == start)
		code_put_bytes(text, code);
}

static void put_instruction(struct printer *printer, uint32_t fields, const struct mapping *mapping,
			    uint64_t address, enum isa isa)
{
	struct text *text = &printer->scratch;
	size_t size = code_instruction(printer, mapping, address, isa).size;

	if (fields & FIELD_INSNLEN)
		text_printf(text, " ilen: %zu", size);
	if (!size)
		return;

	struct bytes code = {mapping_code(mapping, address).data, size};
	if (fields & FIELD_INSN) {
		text_puts(text, " insn: ");
		code_put_bytes(text, code);
	}
	if (fields & FIELD_DISASM) {
		text_puts(text, "\t\t");
		code_put_disassembly(printer, text, code, address, isa);
	}
}

void code_print_instruction(struct printer *printer, uint32_t fields, const struct mapping *mapping,
			    uint64_t address, enum isa isa)
{
	/* A mapping has the code of one architecture, which has three instruction sets. */
	unsigned variant = (fields & INSTRUCTION_FIELDS) / FIELD_INSN * 3 + isa % 3;
	struct piece *piece =
		printer_piece(printer, &printer->code.instructions, mapping, address, variant);
	if (piece && !piece->data) {
		put_instruction(printer, fields, mapping, address, isa);
		*piece = printer_keep_scratch(printer);
	}
	if (piece && piece->size)
		text_append(&printer->out, piece->data, piece->size);
}

static const char *base_name(const char *path)
{
	const char *slash = strrchr(path, '/');
	return slash ? slash + 1 : path;
}

static void put_source_line(struct printer *printer, const struct mapping *mapping,
			    uint64_t address)
{
	struct lines *lines = &printer->code.lines;
	struct source_line source = lines_find(lines, mapping, address);

	if (source.file)
		text_printf(&printer->scratch, "%s:%u",
			    printer->options->full_source_path
				    ? source.file
				    : path_last_part_anywhere(source.file),
			    source.line);
	else
		text_printf(&printer->scratch, "%s[%" PRIx64 "]",
			    base_name(image_name(mapping->image)),
			    lines_linked_address(lines, mapping, address));
}

void code_print_source_line(struct printer *printer, const char *prefix,
			    const struct mapping *mapping, uint64_t address)
{
	struct piece *piece =
		mapping ? printer_piece(printer, &printer->code.source_lines, mapping, address, 0)
			: NULL;
	if (piece && !piece->data) {
		put_source_line(printer, mapping, address);
		*piece = printer_keep_scratch(printer);
	}
	if (piece && piece->size) {
		text_puts(&printer->out, prefix);
		text_append(&printer->out, piece->data, piece->size);
	}
}

/* NULL when memory runs out. */
static struct source_line *last_shown(struct printer *printer, int32_t tid)
{
	struct source_line *source = table_get(&printer->code.last_shown, tid, 0);
	if (source)
		return source;

	source = arena_alloc(&printer->arena, sizeof(*source));
	if (source && table_put(&printer->code.last_shown, tid, 0, source))
		return source;
	printer->out.failed = true;
	return NULL;
}

void code_print_source(struct printer *printer, int32_t tid, const struct mapping *mapping,
		       uint64_t address)
{
	struct source_line *last = mapping ? last_shown(printer, tid) : NULL;
	if (!last)
		return;

	struct source_line source = lines_find(&printer->code.lines, mapping, address);
	struct bytes text = source_files_line(&printer->code.files, source);
	if (!text.data || (last->line == source.line && !strcmp(last->file, source.file)))
		return;
	*last = source;
	text_printf(&printer->out, "|%-8u %.*s\n", source.line, (int)MIN(text.size, INT32_MAX),
		    text.data);
}

void code_cache_free(struct code_cache *cache)
{
	table_free(&cache->instructions);
	table_free(&cache->source_lines);
	table_free(&cache->last_shown);
	source_files_free(&cache->files);
	lines_free(&cache->lines);
	disassembler_free(&cache->disassembler);
}
