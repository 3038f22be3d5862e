/*
 * A basic block: instructions that run in a row, of which only the last can branch. The graph
 * (flow/graph.h) makes and owns blocks. Decoders follow their links, and describe the path as steps
 * from one block to the next.
 */
#pragma once

#include <stdatomic.h>

#include "arch/arch.h"
#include "image/image.h"

/*
 * One step of the flow: the block before ran to its end, and control went on to this one. It is
 * the block's id, and below that a bit that is set if a branch was taken to get there.
 */
typedef uint32_t step_t;

/* A longer run is split, which bounds the work that a jump into data can cause. */
enum {
	BLOCK_MAX_INSTRUCTIONS = 1024
};

/* How a decoder's fast path gets past a block. */
enum fast_kind {
	/*
	 * It leaves these to the careful path: the block is unread, unreadable or of a rare kind.
	 */
	FAST_UNREAD,
	/* Still unread, and one thread is filling it in. */
	FAST_BEING_READ,
	FAST_CAREFUL,
	/* A bit of the trace picks the link. Some traces have one for every direct branch. */
	FAST_CONDITIONAL,
	FAST_JUMP,
	FAST_CALL,
	FAST_RETURN,
	FAST_INDIRECT_JUMP,
	FAST_INDIRECT_CALL,
};

/* One cache line, with all that the hot loops read in its first half. */
struct block {
	/* Not taken, and taken. NULL if there is no such way, or if it leaves the mapping. */
	struct block *next[2];
	step_t step[2];
	/* Set last when the block is read. Then nothing changes, and any thread can look. */
	_Atomic uint8_t fast_kind;
	/* enum instruction_kind, of the last instruction. */
	uint8_t kind;
	uint8_t isa;
	bool conditional : 1;

	/* The jump of the code sequence that stands in for PTWRITE on CPUs without it. */
	bool emulates_ptwrite : 1;
	bool switches_isa : 1;
	/* 0 until the block is read, and if it cannot be. */
	uint16_t instructions;
	uint16_t size;

	uint64_t address;
	/* NULL if nothing is mapped there. */
	const struct mapping *mapping;
	/* The size of each instruction. */
	const uint8_t *sizes;
	uint32_t id;
	int32_t displacement;
};

static inline step_t step_to(const struct block *block, bool taken)
{
	return block->id << 1 | taken;
}

static inline uint32_t step_block_id(step_t step)
{
	return step >> 1;
}

static inline bool step_is_taken(step_t step)
{
	return step & 1;
}

static inline enum fast_kind block_fast_kind(const struct block *block)
{
	return atomic_load_explicit(&block->fast_kind, memory_order_acquire);
}

/* Of a block that is not read yet, only the place is known. */
static inline bool block_is_read(const struct block *block)
{
	return block_fast_kind(block) > FAST_BEING_READ;
}

/* Whether a trace that leaves out unconditional direct branches has something for this block. */
static inline bool block_needs_packet(const struct block *block)
{
	return block->conditional || instruction_is_indirect(block->kind);
}

static inline uint64_t block_end(const struct block *block)
{
	return block->address + block->size;
}

static inline uint64_t block_last_address(const struct block *block)
{
	return block_end(block) - block->sizes[block->instructions - 1];
}

/* Where a direct branch at the end leads. */
static inline uint64_t block_target(const struct block *block)
{
	return isa_branch_target(block->isa, block_end(block), block->displacement);
}

static inline enum isa block_target_isa(const struct block *block)
{
	return block->switches_isa ? isa_switched(block->isa) : block->isa;
}

/* The address of an instruction, counted from 0. */
static inline uint64_t block_address_of(const struct block *block, unsigned index)
{
	uint64_t fixed_size = arch_of_isa(block->isa)->fixed_size;
	if (fixed_size)
		return block->address + fixed_size * index;

	uint64_t address = block->address;
	for (unsigned i = 0; i < index; i++)
		address += block->sizes[i];
	return address;
}

/* The index of the instruction that begins at `address`, or -1. */
static inline int block_index_of(const struct block *block, uint64_t address)
{
	if (address - block->address >= block->size)
		return -1;

	int index = 0;
	uint64_t at = block->address;
	while (at < address)
		at += block->sizes[index++];
	return at == address ? index : -1;
}
