#include <linux/futex.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/compiler.h"
#include "plugin.h"

enum {
	CHUNKS_A_DOORBELL = CHUNKS_A_LANE / 4,
	PAUSE_NS = 100000,
};

/* This model of thread-local storage spares the hot callbacks a call into the loader. */
static _Thread_local __attribute__((tls_model("initial-exec"))) struct {
	/* NULL if the thread is not traced, and `chunk` is then one that nobody reads. */
	struct lane *lane;
	struct chunk *chunk;
	/* The current visit, and the chunk's last. If equal, the next needs a new chunk. */
	struct visit *visit, *last_visit;
} feed;

/* It is not in thread-local storage, as the loader keeps little room there for a plugin. */
static struct chunk *unread_chunk(void)
{
	static _Thread_local struct chunk *chunk;

	if (!chunk && !(chunk = malloc(sizeof(*chunk))))
		abort();
	return chunk;
}

static void ring_doorbell(void)
{
	plugin.channel->doorbell++;
	syscall(SYS_futex, &plugin.channel->doorbell, FUTEX_WAKE, 1, NULL, NULL, 0);
}

/* Waits until the recorder has read up to a place. False if it has stopped listening. */
static bool wait_for_reader(_Atomic uint64_t *tail, uint64_t place)
{
	while ((int64_t)(place - *tail) > 0) {
		if (!channel_owner_lives(&plugin.channel->listening))
			return false;
		ring_doorbell();
		nanosleep(&(struct timespec){.tv_nsec = PAUSE_NS}, NULL);
	}
	return true;
}

void feed_note(struct note *note, size_t extra)
{
	struct channel *channel = plugin.channel;
	size_t size = sizeof(*note) + extra;

	note->size = (size + 7) & ~7U;
	note->lineage = plugin.lineage;
	if (note->kind != NOTE_BLOCK) {
		note->pid = getpid();
		note->tid = gettid();
	}
	note->ns = note->ns ? note->ns : channel_now();
	if (pthread_mutex_lock(&channel->note_lock) == EOWNERDEAD)
		pthread_mutex_consistent(&channel->note_lock);

	uint64_t head = channel->note_head;
	if (wait_for_reader(&channel->note_tail, head + note->size - NOTE_RING_SIZE)) {
		size_t offset = head % NOTE_RING_SIZE, part = MIN(size, NOTE_RING_SIZE - offset);
		memcpy(channel->notes + offset, note, part);
		memcpy(channel->notes, (const char *)note + part, size - part);
		channel->note_head = head + note->size;
	}
	pthread_mutex_unlock(&channel->note_lock);
}

static void fill(struct chunk *chunk, uint64_t ns)
{
	chunk->start_ns = ns;
	chunk->count = 0;
	feed.chunk = chunk;
	feed.visit = NULL;
	feed.last_visit = &chunk->visits[VISITS_A_CHUNK - 1];
}

static uint32_t claim_lane(void)
{
	uint32_t index = 0;
	while (index < CHANNEL_LANES &&
	       atomic_exchange(&plugin.channel->lane_is_taken[index], true))
		index++;
	return index;
}

void feed_begin_thread(enum note_kind kind, int32_t parent_pid, int32_t parent_tid)
{
	struct note note = {.kind = kind,
			    .ns = channel_now(),
			    .thread = {claim_lane(), parent_pid, parent_tid, plugin.guest, ""}};

	memcpy(note.thread.comm, plugin.comm, COMM_SIZE);
	feed.lane = NULL;
	if (note.thread.lane < CHANNEL_LANES) {
		feed.lane = &plugin.channel->lanes[note.thread.lane];
		channel_init_mutex(&feed.lane->alive);
		pthread_mutex_lock(&feed.lane->alive);
		feed.lane->head = feed.lane->tail = 0;
	} else {
		note.kind = NOTE_UNTRACED;
	}
	fill(feed.lane ? feed.lane->chunks : unread_chunk(), note.ns + 1);
	feed_note(&note, 0);
	names_begin_thread();
}

void feed_end_chunk(enum chunk_ending ending)
{
	struct lane *lane = feed.lane;
	uint64_t ns = channel_now(), head = lane ? lane->head + 1 : 0;

	feed.chunk->end_ns = ns;
	feed.chunk->ending = ending;
	if (lane && head - lane->tail >= CHUNKS_A_LANE) {
		lane = feed.lane =
			wait_for_reader(&lane->tail, head + 1 - CHUNKS_A_LANE) ? lane : NULL;
		ns = channel_now();
	}
	fill(lane ? &lane->chunks[head % CHUNKS_A_LANE] : unread_chunk(), ns);
	if (!lane)
		return;
	atomic_store_explicit(&lane->head, head, memory_order_release);
	if (head % CHUNKS_A_DOORBELL == 0)
		ring_doorbell();
}

void feed_resume(void)
{
	if (feed.chunk && !feed.chunk->count)
		feed.chunk->start_ns = channel_now();
}

static __attribute__((noinline)) void make_room(void)
{
	/* QEMU tells of a new thread in its parent, so this is the first that we see of it. */
	if (!feed.chunk)
		feed_begin_thread(NOTE_THREAD, getpid(), getpid());
	else
		feed_end_chunk(CHUNK_GOES_ON);
}

void feed_visit(unsigned cpu, void *block_id)
{
	(void)cpu;
	if (unlikely(feed.visit == feed.last_visit))
		make_room();
	feed.visit = &feed.chunk->visits[feed.chunk->count];
	*feed.visit = (struct visit){(uintptr_t)block_id, 0};
	feed.chunk->count++;
}

void feed_progress(unsigned cpu, void *progress)
{
	(void)cpu;
	feed.visit->progress = (uintptr_t)progress;
}
