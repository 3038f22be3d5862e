#include "perf/script/calls.h"

#include <string.h>

enum {
	/* The field grows in these steps, and shrinks once a name falls short by this much. */
	WIDTH_STEP = 32,
	WIDTH_SLACK = 52,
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

void call_view_free(struct call_view *view)
{
	table_free(&view->names);
	table_free(&view->threads);
	arena_free(&view->arena);
}

/* The entry is new, and for the caller to fill in. NULL when memory runs out. */
static void *add_entry(struct call_view *view, struct table *table, uint64_t key0, uint64_t key1,
		       size_t size)
{
	void *entry = arena_alloc(&view->arena, size);

	if (entry && table_put(table, key0, key1, entry))
		return entry;
	view->out_of_memory = true;
	return NULL;
}

static struct call_name name_at(struct call_view *view, const struct mapping *mapping,
				uint64_t address)
{
	struct call_name *known = table_get(&view->names, address, (uintptr_t)mapping);
	if (known)
		return *known;

	const char *text = mapping ? mapping_symbol(mapping, address).name : NULL;
	struct call_name name = {text, text ? strlen(text) : 0};
	known = add_entry(view, &view->names, address, (uintptr_t)mapping, sizeof(name));
	if (known)
		*known = name;
	return name;
}

static struct callee find_callee(struct call_view *view, const struct sample *sample)
{
	bool enters = sample->flags & (BRANCH_CALL | BRANCH_TRACE_BEGIN);
	if (!enters && !(sample->flags & (BRANCH_RETURN | BRANCH_TRACE_END)))
		return (struct callee){0};

	uint64_t address = enters ? sample->target : sample->ip;
	if (enters && sample->kind != SAMPLE_BRANCH)
		return (struct callee){.address = address};

	const struct mapping *mapping = enters ? sample->target_mapping : sample->mapping;
	if (!mapping)
		mapping = history_mapping(view->history, sample->context->task.space, address);
	return (struct callee){address, name_at(view, mapping, address)};
}

static void put_callee(struct text *text, struct callee callee)
{
	if (callee.name.text)
		text_append(text, callee.name.text, callee.name.length);
	else if (callee.address)
		text_hex(text, callee.address, 16);
}

void call_view_put_name(struct call_view *view, struct text *text, const struct mapping *mapping,
			uint64_t address)
{
	put_callee(text, (struct callee){address, name_at(view, mapping, address)});
}

size_t call_view_fit(struct call_view *view, size_t length)
{
	if (length > view->width || (length && length + WIDTH_SLACK < view->width))
		view->width = (length + CALL_INDENT + WIDTH_STEP - 1) / WIDTH_STEP * WIDTH_STEP;
	return view->width;
}

void call_view_put_indented(struct call_view *view, struct text *text, const struct sample *sample)
{
	struct callee callee = find_callee(view, sample);
	size_t start = text->size;

	/* A return lines up with its call. */
	if (callee.address)
		text_pad(text, start, CALL_INDENT * (sample->depth + sample->leaves_frame));
	put_callee(text, callee);
	text_pad(text, start, call_view_fit(view, text->size - start));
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

static struct graph_state *state_of(struct call_view *view, int32_t tid)
{
	struct graph_state *state = table_get(&view->threads, tid, 0);

	if (!state && (state = add_entry(view, &view->threads, tid, 0, sizeof(*state))))
		*state = (struct graph_state){0};
	return state;
}

bool call_view_is_in_graph(struct call_view *view, const char *functions,
			   const struct sample *sample)
{
	struct graph_state *state = state_of(view, sample->context->task.tid);
	if (!state)
		return false;

	if (state->inside)
		state->inside = sample->depth > state->entry_depth;
	else if (is_listed(functions, find_callee(view, sample).name))
		*state = (struct graph_state){true, sample->depth};
	return state->inside;
}
