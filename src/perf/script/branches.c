/*
 * The hot loop of `script`. A branch's line is three copies: the start, which a whole run of
 * branches shares, a text cached with the block that it leaves, and a text cached with the block
 * that it enters.
 */
#include <endian.h>

#include "perf/script/printer.h"

enum {
	/* How many steps are searched for taken branches at a time. */
	BATCH_SIZE = 256,
	COPY_SIZE = 32,
};

struct edge {
	uint32_t from, to;
};

/* Stands for the source of a branch that the filter leaves out. */
static const char filtered_out[1];

static struct cached_text keep_with_slack(struct printer *printer)
{
	struct text *scratch = &printer->scratch;
	size_t size = scratch->size;

	text_pad(scratch, 0, MAX(size + COPY_SIZE, TEXT_SLACK));
	struct cached_text cached = printer_keep_scratch(printer);
	return (struct cached_text){scratch->failed ? NULL : cached.data, size};
}

static bool shows_branches_from(const struct printer *printer, const struct block *block,
				uint32_t filter)
{
	return (sample_flags(block) & filter) &&
	       place_filter_takes(&printer->options->places, block->mapping,
				  block_last_address(block));
}

static struct cached_text make_source(struct printer *printer, const struct block *block,
				      uint32_t filter)
{
	uint32_t fields = printer->layouts.synthesized[SAMPLE_BRANCH].fields;
	struct text *text = &printer->scratch;

	if (!shows_branches_from(printer, block, filter))
		return (struct cached_text){filtered_out, 0};
	if (fields & FIELD_FLAGS)
		put_flags(text, sample_flags(block));
	if (fields & FIELD_CALLINDENT)
		line_put_calling_file(text, fields, block->mapping);
	if (fields & FIELD_IP) {
		text_puts(text, " ");
		line_put_place(text, fields, block->mapping, block_last_address(block));
	}
	if (fields & FIELD_ADDR)
		text_puts(text, " => ");
	return keep_with_slack(printer);
}

static struct cached_text make_target(struct printer *printer, const struct block *block)
{
	uint32_t fields = printer->layouts.synthesized[SAMPLE_BRANCH].fields;

	if (fields & FIELD_ADDR)
		line_put_place(&printer->scratch, fields, block->mapping, block->address);
	text_puts(&printer->scratch, "\n");
	return keep_with_slack(printer);
}

/* False when memory runs out. */
static bool make_texts(struct printer *printer, struct edge edge, uint32_t filter)
{
	const struct graph *graph = printer->session->graph;
	struct cached_text *from = &printer->blocks.items[edge.from].from;
	struct cached_text *to = &printer->blocks.items[edge.to].to;

	if (!from->data)
		*from = make_source(printer, graph_block(graph, edge.from), filter);
	if (!to->data)
		*to = make_target(printer, graph_block(graph, edge.to));
	return from->data && to->data;
}

/* Copies a fixed amount whatever the size, which beats a branch that is hard to predict. */
static ALWAYS_INLINE char *copy(char *out, struct cached_text cached, size_t usual_size)
{
	memcpy(out, cached.data, usual_size);
	for (size_t i = usual_size; unlikely(i < cached.size); i += COPY_SIZE)
		memcpy(out + i, cached.data + i, COPY_SIZE);
	return out + cached.size;
}

/* The start of the lines in a run whose steps have times. */
struct timed_start {
	struct sample sample;
	const struct timebase *timebase;
	uint64_t base;
	/* The text holds up to this time, but for the last eight digits of nanoseconds. */
	uint64_t until;
	struct cached_text text;
	/* Where those digits are, or 0 if they are not shown. */
	size_t digits_at;
};

enum {
	EIGHT_DIGITS = 100000000
};

/* In the order of memory. Each multiplication divides all the lanes of a word at once. */
static ALWAYS_INLINE uint64_t eight_digits(uint32_t number)
{
	uint64_t fours = number / 10000 | (uint64_t)(number % 10000) << 32;
	uint64_t hundreds = (fours * 10486 >> 20) & 0x0000007f0000007f;
	uint64_t twos = hundreds | (fours - 100 * hundreds) << 16;
	uint64_t tens = (twos * 103 >> 10) & 0x000f000f000f000f;

	return htole64((tens | (twos - 10 * tens) << 8) | 0x3030303030303030);
}

static NEVER_INLINE void renew_start(struct printer *printer, struct timed_start *start,
				     uint64_t ns)
{
	bool shows_time = printer->layouts.synthesized[SAMPLE_BRANCH].fields & FIELD_TIME;
	uint64_t grain = printer->options->nanoseconds ? EIGHT_DIGITS : 1000;

	start->sample.time = ns;
	start->text = line_start(printer, &start->sample);
	start->until = shows_time ? add_saturating(ns - ns % grain, grain) : UINT64_MAX;
	if (shows_time && printer->options->nanoseconds)
		start->digits_at = printer->starts[SAMPLE_BRANCH].time_end - 8;
}

/*
 * The digits are written over the copy, as a copy that followed a change of its source would have
 * to wait for that.
 */
static ALWAYS_INLINE char *copy_timed_start(char *out, const struct timed_start *start, uint64_t ns)
{
	char *end = copy(out, start->text, 64);

	if (start->digits_at)
		memcpy(out + start->digits_at,
		       &(uint64_t){eight_digits(ns - (start->until - EIGHT_DIGITS))}, 8);
	return end;
}

/* `times` has an offset for each edge, or is NULL. */
static ALWAYS_INLINE void print_edges(struct printer *printer, struct timed_start *start,
				      const struct edge *edges, const uint32_t *times, size_t count,
				      uint32_t filter)
{
	const struct cached_text text = start->text;
	const struct block_texts *blocks = printer->blocks.items;
	struct text out = printer->out;

	for (size_t i = 0; i < count; i++) {
		const struct cached_text *from = &blocks[edges[i].from].from,
					 *to = &blocks[edges[i].to].to;
		if (from->data == filtered_out)
			continue;
		if (unlikely(!from->data || !to->data)) {
			if (!make_texts(printer, edges[i], filter))
				break;
			i--;
			continue;
		}
		uint64_t ns = times && times[i]
				      ? timebase_ns(start->timebase, start->base + times[i])
				      : 0;
		ns = MAX(ns, start->sample.time);
		if (times && unlikely(ns >= start->until))
			renew_start(printer, start, ns);
		if (!text_reserve(&out, (times ? start->text.size : text.size) + from->size +
						to->size + TEXT_SLACK))
			break;
		char *end = times ? copy_timed_start(out.data + out.size, start, ns)
				  : copy(out.data + out.size, text, 64);
		end = copy(end, *from, TEXT_SLACK);
		out.size = copy(end, *to, TEXT_SLACK) - out.data;
	}
	out.failed |= printer->out.failed;
	printer->out = out;
}

/* Of the function that a call enters or a return leaves. NULL when memory runs out. */
static const struct cached_text *call_name(struct printer *printer, struct call_edge edge)
{
	const struct graph *graph = printer->session->graph;
	const struct block *from = graph_block(graph, edge.from), *to = graph_block(graph, edge.to);
	bool enters = block_flags(from) & BRANCH_CALL;
	struct cached_text *name = enters ? &printer->call_names.items[edge.to].to
					  : &printer->call_names.items[edge.from].from;

	if (unlikely(!name->data)) {
		calls_put_name(printer, &printer->scratch, (enters ? to : from)->mapping,
			       enters ? to->address : block_last_address(from));
		*name = keep_with_slack(printer);
	}
	return name->data ? name : NULL;
}

static ALWAYS_INLINE char *put_spaces(char *out, size_t count)
{
	memset(out, ' ', TEXT_SLACK);
	if (unlikely(count > TEXT_SLACK))
		memset(out, ' ', count);
	return out + count;
}

static void print_call(struct printer *printer, struct cached_text start, struct cached_text source,
		       struct call_edge edge)
{
	const struct cached_text *name = call_name(printer, edge);
	if (!name)
		return;

	struct text *out = &printer->out;
	size_t indent = name->size ? (size_t)CALL_INDENT * edge.level : 0;
	size_t width = calls_fit(printer, indent + name->size);
	if (!text_reserve(out, start.size + source.size + width + TEXT_SLACK))
		return;

	char *end = copy(copy(out->data + out->size, start, 64), source, TEXT_SLACK);
	end = copy(put_spaces(end, indent), *name, COPY_SIZE);
	end = put_spaces(end, width - indent - name->size);
	*end++ = '\n';
	out->size = end - out->data;
}

static void print_calls(struct printer *printer, struct cached_text start,
			const struct branch_run *run)
{
	const struct graph *graph = printer->session->graph;

	printer->out.failed |= !vector_extend_to(&printer->call_names, graph_block_count(graph));
	for (size_t i = 0; i < run->call_count && !printer->out.failed; i++) {
		struct call_edge edge = run->calls[i];
		struct cached_text *source = &printer->blocks.items[edge.from].from;
		if (unlikely(!source->data))
			*source = make_source(printer, graph_block(graph, edge.from), run->filter);
		if (source->data && source->data != filtered_out)
			print_call(printer, start, *source, edge);
		printer_write_if_full(printer);
	}
}

/* The loop has no `if`, because whether a step is taken is just what the CPU cannot predict. */
static size_t collect_taken(uint32_t *block, const step_t *steps, size_t count, struct edge *edges)
{
	uint32_t from = *block;
	size_t taken = 0;

	for (size_t i = 0; i < count; i++) {
		edges[taken] = (struct edge){from, step_block_id(steps[i])};
		taken += step_is_taken(steps[i]);
		from = step_block_id(steps[i]);
	}
	*block = from;
	return taken;
}

/* The latest offset by each taken step. */
static void collect_times(uint32_t *latest, const step_t *steps, const uint32_t *offsets,
			  size_t count, uint32_t *times)
{
	uint32_t time = *latest;

	for (size_t i = 0; i < count; i++) {
		*times = time = MAX(time, offsets[i]);
		times += step_is_taken(steps[i]);
	}
	*latest = time;
}

bool can_print_branch_runs(const struct printer *printer)
{
	const struct line_layout *layout = &printer->layouts.synthesized[SAMPLE_BRANCH];
	const uint32_t unshared = INSTRUCTION_FIELDS | SOURCE_FIELDS | FIELD_IPC |
				  (layout->fields & FIELD_CALLINDENT ? FIELD_IP | FIELD_ADDR : 0) |
				  (printer->options->delta_times ? FIELD_TIME : 0);

	return !(layout->fields & unshared) && !printer->options->graph_functions;
}

static bool shows_any(const struct printer *printer, const struct branch_run *run)
{
	uint32_t block = run->first_block;

	for (size_t i = 0; i < run->count; block = step_block_id(run->steps[i++]))
		if (step_is_taken(run->steps[i]) &&
		    shows_branches_from(printer, graph_block(printer->session->graph, block),
					run->filter))
			return true;
	return false;
}

void print_branch_run(struct sink *sink, const struct branch_run *run)
{
	struct printer *printer = (struct printer *)sink;
	if (!printer->layouts.synthesized[SAMPLE_BRANCH].fields ||
	    (printer->filters && !selection_takes(printer->options->selection, run->context)))
		return;
	/* Only a line that is printed can be the one that times count from. */
	if (printer->options->relative_times && !printer->time_origin && !shows_any(printer, run))
		return;

	struct timed_start start = {.sample = {.kind = SAMPLE_BRANCH,
					       .context = run->context,
					       .time = run->time,
					       .period = 1},
				    .timebase = &printer->session->decoder->timebase,
				    .base = run->times.base};
	if (start.base)
		renew_start(printer, &start, run->time);
	else
		start.text = line_start(printer, &start.sample);
	printer->out.failed |=
		!vector_extend_to(&printer->blocks, graph_block_count(printer->session->graph));
	if (printer->layouts.synthesized[SAMPLE_BRANCH].fields & FIELD_CALLINDENT) {
		print_calls(printer, start.text, run);
		return;
	}

	uint32_t block = run->first_block, latest = 0;
	for (size_t done = 0; done < run->count && !printer->out.failed; done += BATCH_SIZE) {
		struct edge edges[BATCH_SIZE];
		uint32_t times[BATCH_SIZE];
		size_t count = MIN(run->count - done, BATCH_SIZE);
		size_t taken = collect_taken(&block, run->steps + done, count, edges);

		if (start.base) {
			collect_times(&latest, run->steps + done, run->times.offsets + done, count,
				      times);
			print_edges(printer, &start, edges, times, taken, run->filter);
		} else {
			print_edges(printer, &start, edges, NULL, taken, run->filter);
		}
		printer_write_if_full(printer);
	}
}
