#include "image/dwarf/unit_reader.h"

#include <dwarf.h>

#include "image/dwarf/split_unit.h"

struct hwt_error *unit_reader_open(struct unit_reader *reader)
{
	uint8_t type = 0;

	reader->split = NULL;
	dwarf_cu_info(reader->unit->die.cu, NULL, &type, NULL, NULL, NULL, NULL, NULL);
	return type == DW_UT_skeleton ? lines_split_unit(reader->lines, reader->image,
							 &reader->unit->die, &reader->split)
				      : NULL;
}

Dwarf_Die *unit_reader_root(const struct unit_reader *reader)
{
	return reader->split ? &reader->split->die : &reader->unit->die;
}

/* A file's number is in the table of the unit that has the attribute, which may be another. */
static const char *file_of(const struct unit_reader *reader, Dwarf_Die *die, unsigned name)
{
	Dwarf_Attribute attribute;
	Dwarf_Word index;
	Dwarf_Die unit;

	if (dwarf_formudata(dwarf_attr_integrate(die, name, &attribute), &index) ||
	    !dwarf_cu_die(attribute.cu, &unit, NULL, NULL, NULL, NULL, NULL, NULL))
		return NULL;
	return lines_file(reader->lines, reader->image, reader->split ? &reader->unit->die : &unit,
			  index);
}

struct source_line unit_reader_line(const struct unit_reader *reader, Dwarf_Die *die,
				    unsigned file_name, unsigned line_name)
{
	Dwarf_Attribute attribute;
	Dwarf_Word line;

	if (dwarf_formudata(dwarf_attr_integrate(die, line_name, &attribute), &line))
		return (struct source_line){0};
	return (struct source_line){file_of(reader, die, file_name), line};
}

bool unit_reader_code(const struct unit_reader *reader, Dwarf_Die *die, spans_t *code)
{
	struct span span;
	Dwarf_Addr base;
	size_t kept = 0;
	bool is_sound = true;

	code->count = 0;
	if (reader->split)
		is_sound = split_unit_ranges(reader->split, die, code);
	else
		for (ptrdiff_t next = 0;
		     (next = dwarf_ranges(die, next, &base, &span.start, &span.end)) > 0;)
			is_sound &= vector_push(code, span);
	vector_for_each(range, code)
		if (range->start < range->end)
			code->items[kept++] = *range;
	code->count = kept;
	return is_sound;
}

bool unit_reader_address(const struct unit_reader *reader, Dwarf_Die *die, unsigned name,
			 uint64_t *address)
{
	Dwarf_Attribute attribute;

	return reader->split ? split_unit_address(reader->split, die, name, address)
			     : !dwarf_formaddr(dwarf_attr(die, name, &attribute), address);
}
