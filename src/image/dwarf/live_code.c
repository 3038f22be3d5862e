#include "image/dwarf/live_code.h"

#include <dwarf.h>

#include "image/dwarf/dwarf_file.h"

enum {
	/* In .debug_ranges a 0 would end the list, so there dropped code is at 1. */
	LAST_TOMBSTONE = 1,
	/* Of the padding between functions. */
	MAX_GAP = 16,
	/* Bounds the recursion, whatever the file says. */
	MAX_DEPTH = 64,
};

static bool find_sections(struct live_code *live, const struct elf_file *file)
{
	elf_file_for_each_section(section, file) {
		const GElf_Shdr *header = &section.header;
		struct span span = {header->sh_addr, header->sh_addr + header->sh_size};
		if (header->sh_flags & SHF_EXECINSTR && header->sh_size &&
		    !vector_push(&live->sections, span))
			return false;
	}
	vector_sort(&live->sections, compare_first_u64);
	/* Overlays share addresses. */
	for (size_t i = 1; i < live->sections.count; i++)
		live->sections.items[i].end =
			MAX(live->sections.items[i].end, live->sections.items[i - 1].end);
	return true;
}

/* The mapping symbol $d counts as data without a name. The others tell nothing more. */
static bool find_symbols(struct live_code *live, const struct elf_file *file)
{
	struct elf_symbols symbols = elf_file_symbols(file);
	const char *name;
	GElf_Sym symbol;

	for (size_t i = 1; (name = elf_symbol_at(&symbols, i, &symbol)); i++) {
		bool is_data =
			GELF_ST_TYPE(symbol.st_info) == STT_OBJECT || !strncmp(name, "$d", 2);
		uint64_t start = symbol.st_value;

		if (!is_data)
			start &= ~file->arch->compact_bit;
		if (*name && (is_data || *name != '$') &&
		    elf_file_section_at(file, symbol.st_shndx).header.sh_flags & SHF_EXECINSTR &&
		    !vector_push(&live->symbols,
				 (struct code_symbol){{start, start + symbol.st_size},
						      is_data ? NULL : name}))
			return false;
	}
	vector_sort(&live->symbols, compare_first_u64);
	return true;
}

static bool is_named(Dwarf_Die *function, const char *symbol)
{
	const char *linkage_name = dwarf_inherited_string(function, DW_AT_linkage_name);
	const char *name =
		linkage_name ? linkage_name : dwarf_inherited_string(function, DW_AT_name);

	if (!name || !symbol)
		return false;
	/* GCC gives the local functions of C++ no linkage name. */
	if (!linkage_name && !strncmp(symbol, "_Z", 2))
		return memmem(symbol, strlen(symbol), name, strcspn(name, "<")) ||
		       !strncmp(name, "operator", strlen("operator"));
	/* A copy has a suffix, such as .constprop.0. */
	size_t length = strlen(name);
	return !strncmp(symbol, name, length) && (!symbol[length] || symbol[length] == '.');
}

/* What the symbols at the start of a function's code say of it. */
struct evidence {
	bool has_name, has_size;
	/* One with a size holds that address, and so would have to be the function's. */
	bool is_taken;
};

static struct evidence weigh(const struct live_code *live, Dwarf_Die *function, struct span code)
{
	struct evidence evidence = {0};
	size_t count = spans_up_to(&live->symbols, code.start);

	for (size_t i = count; i--;) {
		const struct code_symbol *symbol = &live->symbols.items[i];
		if (symbol->span.start != live->symbols.items[count - 1].span.start)
			break;
		evidence.is_taken |= symbol->span.end > code.start;
		if (symbol->span.start != code.start)
			continue;
		bool fits = symbol->span.end == code.end;
		evidence.has_size |= fits;
		/* Static functions of two files can have one name. */
		evidence.has_name |= (fits || code.start || symbol->span.end == code.start) &&
				     is_named(function, symbol->name);
	}
	return evidence;
}

bool live_code_has_function(const struct live_code *live, const struct live_unit *unit,
			    Dwarf_Die *function, struct span code)
{
	if (!spans_find(&unit->code, code.start))
		return false;
	if (code.start > LAST_TOMBSTONE && code.start >= unit->dropped_end)
		return true;

	struct evidence evidence = weigh(live, function, code);
	return evidence.has_name ||
	       (code.start > LAST_TOMBSTONE && (evidence.has_size || !evidence.is_taken));
}

/* TI's tools leave local functions out of their unit's ranges. No other unit is worth the walk. */
static bool add_unlisted_functions(const struct live_code *live, struct live_unit *unit)
{
	const char *producer = dwarf_string_of(&unit->die, DW_AT_producer);
	size_t listed_count = unit->code.count;
	Dwarf_Die die;

	if (!producer || strncmp(producer, "TI ", strlen("TI ")) != 0 ||
	    dwarf_child(&unit->die, &die))
		return true;
	do {
		struct span code;
		Dwarf_Addr base;
		spans_t listed = {.items = unit->code.items, .count = listed_count};

		if (dwarf_tag(&die) == DW_TAG_subprogram &&
		    dwarf_ranges(&die, 0, &base, &code.start, &code.end) > 0 &&
		    code.start > LAST_TOMBSTONE && code.start < code.end &&
		    spans_find(&live->sections, code.start) && !spans_find(&listed, code.start) &&
		    !vector_push(&unit->code, code))
			return false;
	} while (!dwarf_siblingof(&die, &die));
	vector_sort(&unit->code, compare_first_u64);
	return true;
}

/*
 * The ranges come from the unit's DIE, as Clang writes no .debug_aranges. Those at address 0 are
 * left to settle_address_zero().
 */
static bool add_unit(struct live_code *live, Dwarf_Die *die)
{
	struct live_unit unit = {.die = *die};
	struct span span;
	Dwarf_Addr base;
	bool ok = true;

	for (ptrdiff_t next = 0;
	     ok && (next = dwarf_ranges(die, next, &base, &span.start, &span.end)) > 0;)
		if (span.start <= LAST_TOMBSTONE)
			unit.dropped_end = MAX(unit.dropped_end, span.end);
		else if (span.start < span.end && spans_find(&live->sections, span.start))
			ok = vector_push(&unit.code, span);
	vector_sort(&unit.code, compare_first_u64);
	ok = ok && add_unlisted_functions(live, &unit);
	if (ok && (!(unit.code.count || unit.dropped_end) || vector_push(&live->units, unit)))
		return true;
	vector_free(&unit.code);
	return false;
}

/* A unit's claim that the code from 0 to `end` is its own. */
struct claim {
	struct live_unit *unit;
	uint64_t end;
	uint32_t line;
	/* Functions of the unit that the symbols confirm begin at 0, and end at `end`. */
	bool has_first, has_last;
	/* Some function of the unit says that it is at 0, which assembly need not. */
	bool has_any;
};

static bool is_padding(uint64_t start, uint64_t end)
{
	return start <= end && end - start < MIN(start, MAX_GAP);
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static void examine(const struct live_code *live, Dwarf_Die *parent, struct claim *claim,
		    unsigned depth)
{
	Dwarf_Die die;

	if (depth == MAX_DEPTH || dwarf_child(parent, &die))
		return;
	do {
		struct span code;
		Dwarf_Addr base;
		int line = 0;

		examine(live, &die, claim, depth + 1);
		if (dwarf_tag(&die) != DW_TAG_subprogram ||
		    dwarf_ranges(&die, 0, &base, &code.start, &code.end) <= 0)
			continue;
		claim->has_any |= !code.start;
		if (code.end > claim->end || !weigh(live, &die, code).has_name)
			continue;
		claim->has_first |= !code.start;
		claim->has_last |= code.end == claim->end;
		if (!code.start && !dwarf_decl_line(&die, &line))
			claim->line = line;
	} while (!dwarf_siblingof(&die, &die));
}

/* For assembly, which has only labels: code begins at 0, and something else begins at `end`. */
static bool fits_symbols(const struct live_code *live, uint64_t end)
{
	size_t at_zero = spans_up_to(&live->symbols, 0),
	       within = spans_up_to(&live->symbols, end - 1);

	for (size_t i = 0; i < within; i++) {
		const struct code_symbol *symbol = &live->symbols.items[i];
		if (symbol->span.end > end || (i < at_zero && !symbol->name && within == at_zero))
			return false;
	}
	return at_zero && (is_padding(end, live->sections.items[0].end) ||
			   (within < live->symbols.count &&
			    is_padding(end, live->symbols.items[within].span.start)));
}

static int strength_of(const struct live_code *live, const struct claim *claim)
{
	if (claim->has_first || claim->has_last)
		return 1 + claim->has_first + claim->has_last;
	return !claim->has_any && fits_symbols(live, claim->end);
}

/* Of all the ranges at 0, one at most is live, and that ends before any other live code begins. */
static struct claim best_claim(const struct live_code *live)
{
	uint64_t limit = UINT64_MAX;
	vector_for_each(unit, &live->units)
		limit = unit->code.count ? MIN(limit, unit->code.items[0].start) : limit;

	struct claim best = {0};
	int most = 0;
	vector_for_each(unit, &live->units) {
		Dwarf_Addr base, start, end;
		for (ptrdiff_t next = 0;
		     (next = dwarf_ranges(&unit->die, next, &base, &start, &end)) > 0;) {
			struct claim claim = {.unit = unit, .end = end};
			if (start || !end || end > limit)
				continue;
			examine(live, &unit->die, &claim, 0);
			int strength = strength_of(live, &claim);
			if (strength > most || (strength && strength == most && end > best.end)) {
				best = claim;
				most = strength;
			}
		}
	}
	return best;
}

static bool settle_address_zero(struct live_code *live)
{
	struct claim claim = spans_find(&live->sections, 0) ? best_claim(live) : (struct claim){0};
	if (!claim.unit)
		return true;

	claim.unit->line_at_zero = claim.line;
	if (!vector_push(&claim.unit->code, (struct span){0, claim.end}))
		return false;
	vector_sort(&claim.unit->code, compare_first_u64);
	return true;
}

/* Several units can have one inline function. The linker keeps the first, which is found last. */
static int compare_spans(const void *left, const void *right)
{
	const struct live_span *a = left, *b = right;
	int order = compare_first_u64(left, right);
	return order ? order : COMPARE(b->unit, a->unit);
}

bool live_code_find(struct live_code *live, const struct elf_file *file, Dwarf *dwarf)
{
	*live = (struct live_code){0};
	bool ok = find_sections(live, file), has_dropped_code = false;

	Dwarf_Die die;
	for (Dwarf_CU *at = NULL; ok && !dwarf_get_units(dwarf, at, &at, NULL, NULL, &die, NULL);)
		ok = add_unit(live, &die);
	vector_for_each(unit, &live->units)
		has_dropped_code |= unit->dropped_end > 0;
	if (!ok || (has_dropped_code && !(find_symbols(live, file) && settle_address_zero(live))))
		return false;

	vector_for_each(unit, &live->units)
		vector_for_each(span, &unit->code)
			if (!vector_push(&live->spans, (struct live_span){*span, unit}))
				return false;
	vector_sort(&live->spans, compare_spans);
	return true;
}

void live_code_free(struct live_code *live)
{
	vector_for_each(unit, &live->units)
		vector_free(&unit->code);
	vector_free(&live->units);
	vector_free(&live->spans);
	vector_free(&live->sections);
	vector_free(&live->symbols);
}
