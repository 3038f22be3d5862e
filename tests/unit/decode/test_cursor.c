/*
 * The cursor and the merge, over a decoder that plays scripts. Each word of a script is one item:
 *
 *	s       a taken step, to a block of ten instructions    c7   thread 7 runs
 *	t100    a timestamp                                     e50  an estimate
 *	B       the trace begins                                m    missing code
 *	o       an overflow                                     l    a stretch without a sync point
 *	s105    the same as s, with that time beside it
 *	!       decoding fails, at the start of a batch
 *	|       the batch ends                                  w    the same, and it was a warm-up
 */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "decode/merge.h"
#include "flow/flow_writer.h"
#include "unit.h"

struct player {
	struct decoder decoder;
	struct session session;
	struct recording recording;
	struct block *block;
	const char *scripts[2];
	struct flow_writer flows[2];
	struct text said;
};

static void play_word(struct player *player, struct flow_writer *flow, char letter, uint64_t number)
{
	if (letter == 's' && number) {
		uint32_t *offsets = flow_step_times(flow, 100);
		offsets[flow->batch->steps.count] = number - flow->batch->times.base;
	}
	if (letter == 's')
		flow_step(flow, player->block, true);
	else if (letter == 'B')
		flow_branch(flow, 0, player->block->address, BRANCH_TRACE_BEGIN, player->block);
	else if (letter == 'c')
		flow_set_context(
			flow, &(struct context){.task = {.tid = (int32_t)number, .comm = "name"}});
	else if (letter == 'l')
		flow_loss(flow, LOSS_UNSYNCED);
	else if (letter == 'o' || letter == 'm')
		flow_mark(flow, MARK_FAULT)->subkind =
			letter == 'o' ? FAULT_OVERFLOW : FAULT_NO_CODE;
	if (letter != 't' && letter != 'e')
		return;

	struct mark *mark = flow_mark(flow, letter == 't' ? MARK_TIME : MARK_ESTIMATE);
	mark->time = (struct trace_time){number, number};
	mark->instructions = flow_instructions(flow);
}

static struct hwt_error *next_batch(struct decoder *decoder, size_t stream, struct batch *batch)
{
	struct player *player = (struct player *)decoder;
	const char **next = &player->scripts[stream];
	char letter = 0;

	if (**next == '!')
		return error_new(HWT_ERROR_FORMAT, "it fails");
	CHECK(flow_begin_batch(&player->flows[stream], batch));
	while (**next && (letter = *(*next)++) != '|' && letter != 'w')
		play_word(player, &player->flows[stream], letter,
			  strtoull(*next, (char **)next, 10));
	batch->is_warm_up = letter == 'w';
	return flow_end_batch(&player->flows[stream]);
}

static bool seek(struct decoder *decoder, size_t stream, uint64_t ns)
{
	(void)decoder, (void)stream, (void)ns;
	return false;
}

static void close_decoder(struct decoder *decoder)
{
	(void)decoder;
}

static struct player *set_up(const char *first, const char *second)
{
	static const struct decoder_ops ops = {next_batch, .seek = seek, .close = close_decoder};
	static const struct image_search search;
	static const uint8_t sizes[10] = {1, 1, 1, 1, 1, 1, 1, 1, 1, 1};
	struct player *player = calloc(1, sizeof(*player));
	CHECK(player);

	struct session *session = &player->session;
	*player = (struct player){.decoder = {&ops, .stream_count = second ? 2 : 1,
					      .has_fine_time = true, .timebase = TIMEBASE_NS},
				  .scripts = {first, second}};
	*session = (struct session){.recording = &player->recording,
				    .decoder = &player->decoder,
				    .first_times = calloc(2, sizeof(uint64_t))};
	CHECK(!history_build(session->recording, &search, &session->history));
	CHECK((session->graph = graph_new(session->history)) && session->first_times);
	session->first_times[0] = session->first_times[1] = session->span.first = 100;

	player->block = graph_target(session->graph, SPACE_EMPTY, 0x1000, 0)->block;
	player->block->instructions = player->block->size = 10;
	player->block->sizes = sizes;
	player->block->kind = INSN_JUMP;
	player->block->fast_kind = FAST_CAREFUL;
	for (size_t i = 0; i < 2; i++)
		flow_writer_init(&player->flows[i], session->graph);
	return player;
}

static void tear_down(struct player *player, const char *expected)
{
	text_append(&player->said, "", 1);
	CHECK_STRING(player->said.data, expected);
	text_free(&player->said);
	session_close(&player->session);
	free(player);
}

static void set_window(struct player *player, uint64_t first, uint64_t last)
{
	CHECK(vector_push(&player->session.windows, (struct window){first, last}));
}

/* Says each step as THREAD@TIME. With a merge, it stops when the stream gives way. */
static void say_steps(struct player *player, struct cursor *cursor, struct stream_merge *merge)
{
	do {
		for (enum cursor_item item; (item = cursor_peek(cursor));) {
			if (item == CURSOR_STEPS) {
				cursor_assume_time(cursor);
				text_printf(&player->said, "%d@%" PRIu64 " ",
					    cursor->context.task.tid, cursor->time.ns);
				cursor_pass_steps(cursor, 1);
			} else if (merge && stream_merge_gives_way_to_thread(merge)) {
				return;
			} else {
				cursor_pass_mark(cursor);
			}
		}
	} while (cursor_fill(cursor));
	if (merge)
		stream_merge_finish(merge);
}

static struct player *read_merged(struct player *player)
{
	struct stream_merge merge;

	CHECK(!stream_merge_open(&merge, &player->session, sizeof(struct cursor), cursor_open));
	for (size_t i = 0; i < merge.stream_count; i++)
		stream_merge_wait(&merge, stream_merge_at(&merge, i), 0);
	for (struct cursor *cursor; (cursor = stream_merge_turn(&merge));)
		say_steps(player, cursor, &merge);
	CHECK(!stream_merge_close(&merge, NULL));
	return player;
}

/* Says the length of each run, and then the totals. */
static struct player *read_runs(struct player *player)
{
	struct cursor cursor;

	cursor_open(&cursor, &player->session, 0);
	for (struct run run = {0}; cursor_next(&cursor, &run);)
		if (run.count)
			text_printf(&player->said, "%zu ", run.count);

	struct flow_counts counts = cursor_count(&cursor);
	text_printf(&player->said,
		    "= %" PRIu64 "i %" PRIu64 "b in %" PRIu64 "-%" PRIu64 ", last at %" PRIu64,
		    counts.instructions, counts.taken_steps, cursor.span.first, cursor.span.last,
		    cursor.ran_at);
	CHECK(!cursor_close(&cursor));
	return player;
}

TEST(thread_and_time_hold_across_batches)
{
	tear_down(read_merged(set_up("t100 c7 B s | s t110 | c8 s", NULL)), "7@100 7@100 8@110 ");
}

TEST(only_an_estimate_sets_the_time_back)
{
	tear_down(read_merged(set_up("t200 c7 B s t150 s e120 s t130 s", NULL)),
		  "7@200 7@200 7@120 7@130 ");
}

TEST(code_before_the_first_timestamp_has_its_time)
{
	tear_down(read_merged(set_up("c7 B s t100 s t120 s", NULL)), "7@100 7@100 7@120 ");
}

TEST(a_run_goes_through_times_but_not_through_a_change_of_thread)
{
	tear_down(read_runs(set_up("t100 c7 B s t101 s t102 s t103 c8 s t104 s t105 t106 t107",
				   NULL)),
		  "3 2 = 50i 5b in 100-107, last at 104");
}

TEST(times_beside_steps_reach_both_kinds_of_reader)
{
	static const char script[] = "t100 c7 B s s103 s t104 s s109 c8 s s110 s";

	tear_down(read_merged(set_up(script, NULL)),
		  "7@100 7@103 7@103 7@104 7@109 8@109 8@110 8@110 ");
	tear_down(read_runs(set_up(script, NULL)), "5 3 = 80i 8b in 100-110, last at 110");
}

TEST(a_warm_up_gives_the_place_and_counts_for_nothing)
{
	struct player *player = read_runs(set_up("t100 c7 B s o s w t200 s", NULL));

	CHECK_EQUAL(player->session.losses.counts.of[LOSS_OVERFLOW], 0);
	tear_down(player, "1 = 10i 1b in 200-200, last at 200");
	tear_down(read_merged(set_up("t100 c7 B s s w s", NULL)), "7@100 ");
}

TEST(a_window_has_both_its_ends)
{
	struct player *player = set_up("t100 c7 B s t110 s t120 s t121 s", NULL);

	set_window(player, 110, 120);
	tear_down(read_merged(player), "7@110 7@120 ");
}

TEST(an_error_comes_through_a_window)
{
	struct player *player = set_up("t100 c7 B s |!", NULL);
	struct cursor cursor;

	set_window(player, 100, 200);
	cursor_open(&cursor, &player->session, 0);
	say_steps(player, &cursor, NULL);
	CHECK(cursor.error);
	CHECK_STRING(cursor.error->message, "it fails");
	error_free(cursor_close(&cursor));
	tear_down(player, "7@100 ");
}

TEST(a_filter_leaves_out_other_threads_and_their_losses)
{
	struct player *player = set_up("t100 c7 B s o c8 s o o t110 c7 s", NULL);

	CHECK(!id_list_parse("7", &player->session.selection.tids));
	CHECK_EQUAL(read_merged(player)->session.losses.counts.of[LOSS_OVERFLOW], 1);
	selection_free(&player->session.selection);
	tear_down(player, "7@100 7@110 ");
}

TEST(missing_code_costs_the_time_until_the_path_resumes)
{
	struct player *player =
		read_merged(set_up("t100 c7 B m t130 | t140 B t150 s m t155 B l", NULL));
	const struct loss_log *log = &player->session.losses;

	CHECK_EQUAL(log->counts.of[LOSS_MISSING_CODE], 2);
	CHECK_EQUAL(log->counts.of[LOSS_UNSYNCED], 1);
	CHECK_EQUAL(log->code.count, 1);
	CHECK_EQUAL(log->code.items[0]->visits, 2);
	CHECK_EQUAL(log->code.items[0]->ns, 40 + 5);
	tear_down(player, "7@150 ");
}

TEST(a_thread_that_moves_between_streams_keeps_its_order)
{
	tear_down(read_merged(set_up("t100 c7 B s t300 B s", "t200 c7 B s t400 B s")),
		  "7@100 7@200 7@300 7@400 ");
}

TEST(a_sparse_timestamp_is_taken_early_wherever_batches_end)
{
	static const char *const scripts[] = {"c7 B s s t300 s", "c7 | B | s | s | t300 s"};

	for (size_t i = 0; i < ARRAY_SIZE(scripts); i++) {
		struct player *player = set_up(scripts[i], "t200 c8 B s");
		player->decoder.has_sparse_time = true;
		tear_down(read_merged(player), "8@200 7@300 7@300 7@300 ");
	}
}

/* From a timestamp the clock rises by a nanosecond for ten instructions, so a block takes one. */
TEST(a_window_goes_by_the_interpolated_clock)
{
	struct player *player = set_up("c7 B t100 t200 s s s s s s t300 s", NULL);

	player->decoder.has_sparse_time = player->decoder.order_is_time = true;
	set_window(player, 102, 104);
	tear_down(read_runs(player), "2 = 30i 2b in 102-102, last at 200");
}
