/*
 * Pairs the hits at a function's entry with those at the ends of its calls. A call goes by its
 * process and its stack pointer, so recursion, threads and coroutines need no more care, and one
 * that longjmp has left is replaced by the next in its place.
 *
 * Where the ends are return addresses, they are learnt from the calls. That takes a millisecond or
 * so, which the slow calls that a trigger waits for can spare.
 */
#include <sys/uio.h>

#include "arch/host.h"
#include "record/hardware/watch.h"

enum {
	/* Threads and processes that come and go must not fill our memory. */
	MOST_KNOWN = 1 << 20,
	MOST_WANTED = 16,
	/* Moving a breakpoint interrupts each CPU that runs the program. */
	LEAST_MOVE_PERIOD_NS = 1000000,
	/* After this long, an end gives way even if a call may still need it. */
	STALE_NS = 1000000000,
};

/* What is in the table `known`. The second half of the key is a stack pointer, a CPU or 0. */
enum known_kind {
	KNOWN_CALL,
	KNOWN_THREAD,
	/* When a thread was last on a CPU. */
	KNOWN_VISIT,
};

struct open_call {
	uint64_t start, return_address;
	bool is_open;
	/* It is among its end's `open_calls`, and so cannot end unseen. */
	bool is_counted;
};

/* For --during: a thread's outermost call. */
struct outer_call {
	/* 0 if it is in none. */
	uint64_t sp;
	int32_t pid, cpu;
	bool has_moved, was_paused, is_reported;
};

static uint64_t key_of(enum known_kind kind, int32_t id)
{
	return (uint64_t)kind << 32 | (uint32_t)id;
}

static void *find_known(const struct watch *watch, enum known_kind kind, int32_t id, uint64_t rest)
{
	return table_get(&watch->known, key_of(kind, id), rest);
}

/* A new one is zeroed. NULL when memory runs out. */
static void *make_known(struct watch *watch, enum known_kind kind, int32_t id, uint64_t rest,
			size_t size)
{
	void *known = find_known(watch, kind, id, rest);

	if (known || ((known = arena_alloc(&watch->known_arena, size)) &&
		      table_put(&watch->known, key_of(kind, id), rest, known)))
		return known;
	watch->out_of_memory = true;
	return NULL;
}

static bool is_trigger(const struct watch *watch)
{
	return watch->listener.role == WATCH_TRIGGER;
}

static void report_gap(const struct watch *watch, int32_t pid, enum untraced_cause cause)
{
	struct capture *capture = watch->capture;

	untraced_add(&capture->outcome->untraced, capture->writer, capture->event_id, pid,
		     "a thread", cause);
}

void watch_forget_calls(struct watch *watch, int32_t pid)
{
	watch_end_threads(watch);
	if (!is_trigger(watch) && !watch->has_forgotten)
		report_gap(watch, pid, UNTRACED_UNCHECKED);
	watch->has_forgotten = true;

	table_for_each(entry, &watch->known)
		if (entry->key[0] >> 32 == KNOWN_CALL && is_trigger(watch))
			watch->capture->outcome->untimed_calls +=
				((const struct open_call *)entry->value)->is_open;
	vector_for_each(space, &watch->spaces)
		for (size_t i = 0; i < watch->end_count; i++)
			(*space)->ends[i].open_calls = 0;
	table_free(&watch->known);
	arena_free(&watch->known_arena);
	watch->known = (struct table){0};
}

static void note_visit(struct watch *watch, const struct news *news)
{
	uint64_t *time = make_known(watch, KNOWN_VISIT, news->tid, news->cpu, sizeof(*time));

	if (time)
		*time = news->time;
}

bool watch_ran_on(const struct watch *watch, const struct trigger *trigger, int32_t cpu)
{
	const uint64_t *time = find_known(watch, KNOWN_VISIT, trigger->tid, cpu);
	return time && *time >= trigger->start;
}

void watch_take_switch(struct watch *watch, const struct news *news)
{
	struct outer_call *outer = find_known(watch, KNOWN_THREAD, news->tid, 0);

	note_visit(watch, news);
	if (outer && outer->sp)
		outer->has_moved |= news->cpu != outer->cpu;
}

static struct watched_end *end_at(const struct watch *watch, struct watched_space *space,
				  uint64_t address)
{
	for (size_t i = 0; i < watch->end_count; i++)
		if (space->ends[i].address == address)
			return &space->ends[i];
	return NULL;
}

static void want_end(struct watch *watch, int32_t pid, uint64_t sp)
{
	vector_for_each(wanted, &watch->wanted)
		if (wanted->pid == pid && wanted->sp == sp)
			return;
	if (watch->wanted.count == MOST_WANTED)
		memmove(watch->wanted.items, watch->wanted.items + 1,
			--watch->wanted.count * sizeof(struct wanted_end));
	watch->out_of_memory |= !vector_push(&watch->wanted, (struct wanted_end){pid, sp});
}

/* The function's own returns have proved not to tell when a call ends. */
static void give_up_exits(struct watch *watch, struct watched_space *space)
{
	space->watches_exits = false;
	for (size_t i = 0; i < watch->end_count; i++)
		watch_aim_end(watch, space, i, 0);
}

static void close_call(const struct watch *watch, struct watched_space *space,
		       struct open_call *call)
{
	struct watched_end *end = end_at(watch, space, call->return_address);

	if (call->is_counted && end && end->open_calls)
		end->open_calls--;
	call->is_open = call->is_counted = false;
}

/* The kernel pauses each CPU's trace by itself, and knows nothing of a call's depth. */
static void close_outer_call(struct watch *watch, struct outer_call *outer)
{
	bool is_cut = outer->has_moved || outer->was_paused;

	if (is_cut && !outer->is_reported)
		report_gap(watch, outer->pid,
			   outer->has_moved ? UNTRACED_MOVED : UNTRACED_PAUSED_EARLY);
	watch->capture->outcome->cut_calls += is_cut;
	*outer =
		(struct outer_call){.pid = outer->pid, .is_reported = outer->is_reported || is_cut};
}

void watch_end_thread(struct watch *watch, const struct news *news)
{
	struct outer_call *outer = find_known(watch, KNOWN_THREAD, news->tid, 0);

	if (outer && outer->sp)
		close_outer_call(watch, outer);
}

void watch_end_threads(struct watch *watch)
{
	table_for_each(entry, &watch->known)
		if (entry->key[0] >> 32 == KNOWN_THREAD)
			close_outer_call(watch, entry->value);
}

/* For --during. False if the call is inside another. */
static bool enter_outermost(struct watch *watch, struct watched_space *space,
			    const struct news *hit)
{
	struct outer_call *outer = make_known(watch, KNOWN_THREAD, hit->tid, 0, sizeof(*outer));
	if (!outer)
		return false;

	if (hit->sp < outer->sp) {
		if (space->watches_exits) {
			give_up_exits(watch, space);
			want_end(watch, hit->pid, outer->sp);
		}
		return false;
	}
	watch->capture->outcome->traced_calls++;
	watch->capture->outcome->overrun_calls += outer->sp != 0;
	close_outer_call(watch, outer);
	*outer =
		(struct outer_call){hit->sp, hit->pid, hit->cpu, .is_reported = outer->is_reported};
	return true;
}

static void fire(struct watch *watch, const struct news *hit, uint64_t start)
{
	const struct trigger trigger = {
		.time = hit->time,
		.start = start,
		.duration = hit->time - start,
		.pid = hit->pid,
		.tid = hit->tid,
		.coverage = start <= watch->traced_since ? COVERAGE_INTERRUPTED : COVERAGE_WHOLE,
	};

	if (!watch->is_disabled && hit->time > watch->enabled_since)
		watch->out_of_memory |= !vector_push(&watch->fired, trigger);
}

static void take_entry(struct watch *watch, struct watched_space *space, const struct news *hit)
{
	struct open_call *call = make_known(watch, KNOWN_CALL, hit->pid, hit->sp, sizeof(*call));
	if (!call)
		return;

	if (call->is_open) {
		if (watch->ends.loops_to_entry && call->return_address == hit->return_address &&
		    (space->watches_exits || call->is_counted))
			return;
		watch->capture->outcome->untimed_calls += is_trigger(watch);
		close_call(watch, space, call);
		if (space->watches_exits && watch->ends.may_have_other_exits)
			give_up_exits(watch, space);
	}
	if (!is_trigger(watch) && !enter_outermost(watch, space, hit))
		return;

	*call = (struct open_call){hit->time, hit->return_address, .is_open = true};
	struct watched_end *end = end_at(watch, space, hit->return_address);
	if (space->watches_exits)
		return;
	if (end && hit->time > end->since) {
		end->last_used = hit->time;
		end->open_calls++;
		call->is_counted = true;
	} else {
		want_end(watch, hit->pid, hit->sp);
	}
}

static bool is_exit(const struct watch *watch, const struct watched_space *space, uint64_t address)
{
	for (size_t i = 0; watch->ends.are_exits && i < watch->ends.count; i++)
		if (address == space->entry + watch->ends.distances[i])
			return true;
	return false;
}

/* The size of a return address on the stack, or 0 if a register has that. */
static size_t pushed_size(const struct watch *watch)
{
	return HOST_LINK_REGISTER != 0 ? 0 : __builtin_popcountll(watch->ends.address_mask) / 8;
}

static void take_end(struct watch *watch, struct watched_space *space, const struct news *hit)
{
	bool at_exit = is_exit(watch, space, hit->address);
	uint64_t sp = hit->sp - (at_exit ? 0 : pushed_size(watch));
	struct open_call *call = find_known(watch, KNOWN_CALL, hit->pid, sp);
	struct outer_call *outer = find_known(watch, KNOWN_THREAD, hit->tid, 0);

	if (outer && outer->sp > sp)
		outer->was_paused = true;
	if (!call || !call->is_open || (!at_exit && call->return_address != hit->address))
		return;

	bool is_sure = at_exit || call->is_counted;
	close_call(watch, space, call);
	/* A call on a higher stack, as in a signal handler, has taken this one's place and ended.
	 */
	if (outer && !outer->sp)
		outer->was_paused = true;
	if (outer && (outer->sp == sp || !outer->sp))
		close_outer_call(watch, outer);
	if (is_trigger(watch) && !is_sure)
		watch->capture->outcome->untimed_calls++;
	else if (is_trigger(watch) && capture_judge_call(watch->capture, hit->time - call->start))
		fire(watch, hit, call->start);
}

void watch_take_hit(struct watch *watch, struct watched_space *space, const struct news *hit)
{
	if (watch->known.count > MOST_KNOWN)
		watch_forget_calls(watch, hit->pid);
	note_visit(watch, hit);
	if (hit->address != space->entry)
		take_end(watch, space, hit);
	else if (watch->end_count)
		take_entry(watch, space, hit);
	else
		fire(watch, hit, hit->time);
}

/*
 * A call that began before its end was watched may have returned since, and the program may later
 * come to that address by a jump. But its caller's next call overwrites the return address.
 */
static bool is_still_running(const struct watch *watch, struct wanted_end wanted,
			     const struct open_call *call)
{
	uint64_t word = 0;
	const struct iovec to = {&word, pushed_size(watch)};
	/* NOLINTNEXTLINE(performance-no-int-to-ptr): it is another process's. */
	const struct iovec from = {(void *)(uintptr_t)wanted.sp, to.iov_len};

	return process_vm_readv(wanted.pid, &to, 1, &from, 1, 0) > 0 &&
	       word == call->return_address;
}

/* One that is free, or else the one that has been idle longest. NULL if none can be had now. */
static struct watched_end *spare_end(const struct watch *watch, struct watched_space *space)
{
	uint64_t now = watch->listener.latest;
	struct watched_end *spare = end_at(watch, space, 0);
	if (spare)
		return spare;

	for (struct watched_end *end = space->ends; end < space->ends + watch->end_count; end++)
		if ((!end->open_calls || now - end->last_used > STALE_NS) &&
		    (!spare || end->last_used < spare->last_used))
			spare = end;
	return spare;
}

/* False if it has to wait. */
static bool learn_end(struct watch *watch, struct wanted_end wanted, bool may_move)
{
	struct watched_space *space = watch_space_of(watch, wanted.pid);
	struct open_call *call = find_known(watch, KNOWN_CALL, wanted.pid, wanted.sp);
	if (!space || space->watches_exits || !call || !call->is_open || call->is_counted ||
	    !call->return_address)
		return true;

	struct watched_end *end = end_at(watch, space, call->return_address);
	if (!end) {
		end = spare_end(watch, space);
		if (!end || (end->address && !may_move))
			return false;
		watch_aim_end(watch, space, end - space->ends, call->return_address);
	}
	end->last_used = MAX(end->last_used, call->start);
	call->is_counted = is_still_running(watch, wanted, call);
	end->open_calls += call->is_counted;
	return true;
}

/* The latest calls come first, as they are the likeliest to be running still. */
void watch_learn_ends(struct watch *watch)
{
	if (!watch->wanted.count)
		return;

	uint64_t now = capture_now_ns();
	bool may_move = now - watch->moved_at >= LEAST_MOVE_PERIOD_NS;
	if (may_move)
		watch->moved_at = now;
	for (size_t i = watch->wanted.count; i--;)
		if (learn_end(watch, watch->wanted.items[i], may_move))
			memmove(watch->wanted.items + i, watch->wanted.items + i + 1,
				(--watch->wanted.count - i) * sizeof(struct wanted_end));
}
