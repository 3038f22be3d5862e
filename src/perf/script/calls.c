/* The callindent field and --graph-function, which both follow the depth of calls. */
#include "perf/script/printer.h"

enum {
	/* The field grows in these steps, and shrinks once a name falls short by this much. */
	WIDTH_STEP = 32,
	WIDTH_SLACK = 52,
	ADDRESS_WIDTH = 16,
};

struct call_name {
	/* NULL if there is no symbol. */
	const char *text;
	size_t length;
};

struct callee {
	/* 0 if the branch is no call and no return. */
	uint64_t address;
	struct call_name name;
};

struct graph_state {
	bool inside;
	size_t entry_depth;
};

static struct call_name name_at(struct printer *printer, const struct mapping *mapping,
				uint64_t address)
{
	struct text_key key = text_key_at(mapping, address, VARIANT_CALLEE);
	struct cached_text cached = text_cache_find(&printer->shared->cache, key);
	struct call_name name;
	if (cached.data) {
		memcpy(&name, cached.data, sizeof(name));
		return name;
	}

	name.text = mapping ? mapping_symbol(mapping, address).name : NULL;
	name.length = name.text ? strlen(name.text) : 0;
	text_cache_add(&printer->shared->cache, key,
		       (struct cached_text){(const char *)&name, sizeof(name)});
	return name;
}

static struct callee find_callee(struct printer *printer, const struct sample *sample)
{
	bool enters = sample->flags & (BRANCH_CALL | BRANCH_TRACE_BEGIN);
	if (!enters && !(sample->flags & (BRANCH_RETURN | BRANCH_TRACE_END)))
		return (struct callee){0};

	uint64_t address = enters ? sample->target : sample->ip;
	if (enters && sample->kind != SAMPLE_BRANCH)
		return (struct callee){.address = address};

	const struct mapping *mapping = enters ? sample->target_mapping : sample->mapping;
	if (!mapping)
		mapping = sample_mapping_at(printer, sample, address);
	return (struct callee){address, name_at(printer, mapping, address)};
}

static void put_callee(struct text *text, struct callee callee)
{
	if (callee.name.text)
		text_append(text, callee.name.text, callee.name.length);
	else if (callee.address)
		text_hex(text, callee.address, ADDRESS_WIDTH);
}

void calls_put_name(struct printer *printer, struct text *text, const struct mapping *mapping,
		    uint64_t address)
{
	put_callee(text, (struct callee){address, name_at(printer, mapping, address)});
}

size_t calls_fit(struct printer *printer, size_t length)
{
	size_t *width = &printer->carry.call_width;

	if (length > *width || (length && length + WIDTH_SLACK < *width))
		*width = (length + CALL_INDENT + WIDTH_STEP - 1) / WIDTH_STEP * WIDTH_STEP;
	return *width;
}

/* A return lines up with its call. */
static size_t indent_of(const struct sample *sample, struct callee callee)
{
	return callee.address ? CALL_INDENT * (sample->depth + sample->leaves_frame) : 0;
}

void calls_print_indented(struct printer *printer, const struct sample *sample)
{
	struct text *text = &printer->out;
	struct callee callee = find_callee(printer, sample);
	size_t start = text->size;

	text_pad(text, start, indent_of(sample, callee));
	put_callee(text, callee);
	text_pad(text, start, calls_fit(printer, text->size - start));
}

void calls_pass(struct printer *printer, const struct sample *sample)
{
	struct callee callee = find_callee(printer, sample);
	size_t length = callee.name.text ? callee.name.length : callee.address ? ADDRESS_WIDTH : 0;

	calls_fit(printer, indent_of(sample, callee) + length);
}

static bool is_listed(const char *list, struct call_name name)
{
	while (name.text && *list) {
		size_t length = strcspn(list, ",");
		if (length == name.length && memcmp(list, name.text, length) == 0)
			return true;
		list += length + (list[length] == ',');
	}
	return false;
}

bool calls_is_in_graph(struct printer *printer, const struct sample *sample)
{
	struct graph_state *state = printer_entry(printer, &printer->graph_states,
						  sample->context->task.tid, 0, sizeof(*state));
	if (!state)
		return false;

	if (state->inside)
		state->inside = sample->depth > state->entry_depth;
	else if (is_listed(printer->options->graph_functions, find_callee(printer, sample).name))
		*state = (struct graph_state){true, sample->depth};
	return state->inside;
}
