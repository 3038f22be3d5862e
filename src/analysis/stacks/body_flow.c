#include "analysis/stacks/body_flow.h"

enum {
	/* Of runs times calls, or times turns. In a larger body, a call ends where its code is
	 * left. */
	MOST_WORK = 1 << 28,
	/* Compilers pad to at least this, and with no more than that. */
	LEAST_ALIGNMENT = 8,
	MOST_PADDING = 32,
};

struct branch {
	uint64_t end, target;
	struct instruction instruction;
};

struct edge {
	struct node *from, *to;
	struct edge *next_out, *next_in;
	/* If it is a turn. */
	call_set ends;
};

/* What is known of a run only while the flow is worked out. */
struct node {
	struct code_run *run;
	struct edge *out, *in;
	uint64_t *ahead;
	/* It has a call or a choice, which no compiler moves into a loop that it is not of. */
	bool is_anchored;
	bool has_branch, stops, jumps_indirectly, is_jumped_to;
	/* From 1: when the depth-first search came to it and left it. */
	uint32_t entered, left;
	struct edge *unsearched;
	/* The turn whose loop it was last found to be in. */
	const struct edge *loop;
};

struct finder {
	const struct function_body *body;
	struct body_flow *flow;
	struct arena *arena, scratch;
	size_t words;
	VECTOR(struct branch) branches;
	VECTOR(uint64_t) labels;
	/* By the run's place. */
	struct node *nodes;
	/* As the search left them, so that all edges but turns lead to earlier ones. */
	VECTOR(struct node *) order;
	VECTOR(struct node *) work;
	VECTOR(struct edge *) turns;
	uint32_t clock;
};

static bool is_call(enum instruction_kind kind)
{
	return kind == INSN_CALL || kind == INSN_INDIRECT_CALL;
}

static bool ends_run(enum instruction_kind kind)
{
	return kind == INSN_JUMP || kind == INSN_INDIRECT_JUMP || kind == INSN_RETURN;
}

static bool add_branch(struct finder *finder, struct branch branch)
{
	enum instruction_kind kind = branch.instruction.kind;

	if (!ends_run(kind))
		return !is_call(kind) || vector_push(&finder->branches, branch);
	return vector_push(&finder->branches, branch) && vector_push(&finder->labels, branch.end) &&
	       (kind != INSN_JUMP || vector_push(&finder->labels, branch.target));
}

/* Each span is decoded afresh, so data among the code misleads no further than that. */
static bool find_branches(struct finder *finder, const struct body_code *code, struct span span)
{
	const struct mapping *mapping = code->mapping;
	uint64_t start = span.start + code->bias;
	if (start < mapping->start || start >= mapping->end)
		return true;

	struct bytes bytes = mapping_code(mapping, start);
	struct instruction instruction;

	code->decoder->predicated = 0;
	for (size_t at = 0;
	     at < MIN(bytes.size, span.end - span.start) &&
	     isa_decode(code->decoder, (struct bytes){bytes.data + at, bytes.size - at}, start + at,
			code->isa, &instruction);) {
		at += instruction.size;
		if (instruction.kind != INSN_PLAIN &&
		    !add_branch(finder, (struct branch){span.start + at,
							span.start + at + instruction.displacement,
							instruction}))
			return false;
	}
	return true;
}

static bool make_runs(struct finder *finder)
{
	struct body_flow *flow = finder->flow;
	size_t most = finder->body->spans.count + finder->labels.count, next = 0;

	flow->runs.items = arena_alloc(finder->arena, most * sizeof(struct code_run));
	finder->nodes = arena_alloc(&finder->scratch, most * sizeof(struct node));
	if (!flow->runs.items || !finder->nodes)
		return false;

	vector_sort(&finder->labels, compare_first_u64);
	vector_for_each(span, &finder->body->spans) {
		for (uint64_t start = span->span.start, end; start < span->span.end; start = end) {
			while (next < finder->labels.count && finder->labels.items[next] <= start)
				next++;
			end = next < finder->labels.count
				      ? MIN(finder->labels.items[next], span->span.end)
				      : span->span.end;

			struct code_run *run = &flow->runs.items[flow->runs.count];
			*run = (struct code_run){{start, end}, span->call, .flow = flow};
			finder->nodes[flow->runs.count++].run = run;
		}
	}
	return true;
}

/* NULL outside the body. */
static struct node *node_at(const struct finder *finder, uint64_t address)
{
	const struct code_run *run = spans_find(&finder->flow->runs, address);
	return run ? &finder->nodes[run - finder->flow->runs.items] : NULL;
}

static bool add_edge(struct finder *finder, struct node *from, struct node *to)
{
	struct edge *edge = arena_alloc(&finder->scratch, sizeof(*edge));
	if (!edge)
		return false;

	*edge = (struct edge){from, to, from->out, to->in, NULL};
	from->out = to->in = edge;
	return true;
}

static bool add_direct_edges(struct finder *finder)
{
	vector_for_each(branch, &finder->branches) {
		const struct instruction *instruction = &branch->instruction;
		struct node *node = node_at(finder, branch->end - instruction->size);
		struct node *to =
			instruction->kind == INSN_JUMP ? node_at(finder, branch->target) : NULL;

		node->has_branch = true;
		node->jumps_indirectly |= instruction->kind == INSN_INDIRECT_JUMP;
		node->stops |= ends_run(instruction->kind) && !instruction->conditional;
		node->is_anchored |= instruction->conditional || instruction->kind != INSN_JUMP;
		if (to && !add_edge(finder, node, to))
			return false;
		if (to)
			to->is_jumped_to = true;
	}
	for (struct node *node = finder->nodes; node + 1 < finder->nodes + finder->flow->runs.count;
	     node++)
		if (!node->stops && node->run->span.end == node[1].run->span.start &&
		    !add_edge(finder, node, node + 1))
			return false;
	return true;
}

static bool is_padding(const struct node *node)
{
	struct span span = node->run->span;

	return !node->has_branch && node->out && node->out->to->is_jumped_to &&
	       span.end % LEAST_ALIGNMENT == 0 && span.end - span.start < MOST_PADDING;
}

/* Code that nothing leads to is taken for a case of the switch before it, or else of the first. */
static bool add_indirect_edges(struct finder *finder, const struct node *entry)
{
	struct node *end = finder->nodes + finder->flow->runs.count, *jump = finder->nodes;

	while (jump < end && !jump->jumps_indirectly)
		jump++;
	finder->flow->is_guessed = jump < end;
	for (struct node *node = finder->nodes; jump < end && node < end; node++) {
		if (!node->in && node != entry && !is_padding(node) &&
		    !add_edge(finder, jump, node))
			return false;
		if (node->jumps_indirectly)
			jump = node;
	}
	return true;
}

static bool visit(struct finder *finder, struct node *node)
{
	node->entered = ++finder->clock;
	node->unsearched = node->out;
	return vector_push(&finder->work, node);
}

static bool search_from(struct finder *finder, struct node *root)
{
	bool is_sound = root->entered || visit(finder, root);

	while (is_sound && finder->work.count) {
		struct node *node = *vector_last(&finder->work);
		struct edge *edge = node->unsearched;

		if (!edge) {
			node->left = ++finder->clock;
			finder->work.count--;
			is_sound = vector_push(&finder->order, node);
			continue;
		}
		node->unsearched = edge->next_out;
		if (!edge->to->entered)
			is_sound = visit(finder, edge->to);
		else if (!edge->to->left)
			is_sound = vector_push(&finder->turns, edge);
	}
	return is_sound;
}

/* Leaves in `work` all that lies between the head of the turn's loop and the turn. */
static bool gather_loop(struct finder *finder, const struct edge *turn)
{
	struct node *head = turn->to;

	finder->work.count = 0;
	if (!vector_reserve(&finder->work, finder->flow->runs.count))
		return false;
	head->loop = turn->from->loop = turn;
	finder->work.items[finder->work.count++] = head;
	if (turn->from != head)
		finder->work.items[finder->work.count++] = turn->from;
	for (size_t i = 1; i < finder->work.count; i++) {
		for (struct edge *edge = finder->work.items[i]->in; edge; edge = edge->next_in) {
			struct node *node = edge->from;
			if (node->loop == turn || node->entered < head->entered ||
			    node->left > head->left)
				continue;
			node->loop = turn;
			finder->work.items[finder->work.count++] = node;
		}
	}
	return true;
}

static const struct inlined_call *owner_of_loop(const struct finder *finder,
						const struct edge *turn)
{
	const struct inlined_call *owner = NULL;
	bool is_first = true;

	vector_for_each(node, &finder->work) {
		if (!(*node)->is_anchored)
			continue;
		owner = is_first ? (*node)->run->call : owner;
		is_first = false;
		while (!inlined_call_holds(owner, (*node)->run->call))
			owner = owner->caller;
	}
	/* An entry at the very head can as well be from before the loop. */
	for (const struct inlined_call *call = owner; call; call = call->caller) {
		const struct node *entry = call->entry ? node_at(finder, call->entry) : NULL;
		if (entry && entry->loop == turn && call->entry != turn->to->run->span.start)
			owner = call->caller;
	}
	return owner;
}

static void set_add(uint64_t *set, uint32_t index)
{
	set[index / 64] |= (uint64_t)1 << index % 64;
}

static uint64_t *new_set(struct finder *finder)
{
	return arena_alloc(finder->arena, finder->words * sizeof(uint64_t));
}

static bool add_turn(struct finder *finder, struct edge *edge)
{
	struct turn *turn = arena_alloc(finder->arena, sizeof(*turn));
	uint64_t *ends = new_set(finder);
	if (!turn || !ends || !gather_loop(finder, edge))
		return false;

	const struct inlined_call *owner = owner_of_loop(finder, edge);
	vector_for_each(node, &finder->work) {
		const struct inlined_call *call = (*node)->run->call;
		if (inlined_call_holds(call, owner) || call_set_has(ends, call->index))
			continue;
		while (!inlined_call_holds(call->caller, owner))
			call = call->caller;
		for (uint32_t i = call->index; i < call->end_index; i++)
			set_add(ends, i);
	}
	*turn = (struct turn){edge->from->run, ends, edge->to->run->turns};
	edge->to->run->turns = turn;
	edge->ends = ends;
	return true;
}

/* False if it learns nothing. */
static bool look_ahead(const struct finder *finder, struct node *node)
{
	uint64_t news = 0;

	for (const struct edge *edge = node->out; edge; edge = edge->next_out) {
		for (size_t i = 0; i < finder->words; i++) {
			uint64_t more = edge->to->ahead[i] & ~(edge->ends ? edge->ends[i] : 0);
			news |= more & ~node->ahead[i];
			node->ahead[i] |= more;
		}
	}
	return news;
}

static bool find_calls_ahead(struct finder *finder)
{
	vector_for_each(each, &finder->order) {
		struct node *node = *each;
		if (!(node->run->ahead = node->ahead = new_set(finder)))
			return false;
		for (const struct inlined_call *call = node->run->call; call; call = call->caller)
			set_add(node->ahead, call->index);
	}
	for (bool has_learnt = true; has_learnt;) {
		has_learnt = false;
		vector_for_each(node, &finder->order)
			has_learnt |= look_ahead(finder, *node);
	}
	return true;
}

static bool find(struct finder *finder, const struct body_code *code)
{
	vector_for_each(span, &finder->body->spans)
		if (!find_branches(finder, code, span->span))
			return false;
	if (!make_runs(finder))
		return false;

	struct node *entry = node_at(finder, finder->body->entry);
	size_t count = finder->flow->runs.count;
	if (!add_direct_edges(finder) || !add_indirect_edges(finder, entry) ||
	    (entry && !search_from(finder, entry)))
		return false;
	/* Exceptions land in code that no branch leads to. */
	for (size_t i = 0; i < count; i++)
		if (!search_from(finder, &finder->nodes[i]))
			return false;
	if ((uint64_t)count * MAX(finder->body->calls.count, finder->turns.count) > MOST_WORK)
		return true;
	vector_for_each(turn, &finder->turns)
		if (!add_turn(finder, *turn))
			return false;
	return find_calls_ahead(finder);
}

const struct body_flow *body_flow_find(const struct function_body *body,
				       const struct body_code *code, struct arena *arena)
{
	struct finder finder = {.body = body,
				.flow = arena_alloc(arena, sizeof(struct body_flow)),
				.arena = arena,
				.words = (body->calls.count + 63) / 64};
	bool is_sound = finder.flow && find(&finder, code);

	arena_free(&finder.scratch);
	vector_free(&finder.branches);
	vector_free(&finder.labels);
	vector_free(&finder.order);
	vector_free(&finder.work);
	vector_free(&finder.turns);
	return is_sound ? finder.flow : NULL;
}
