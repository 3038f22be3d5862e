/*
 * Puts a scene into the terms of the source: each frame with the inlined calls that it stands in,
 * and the last instructions as the lines that they came from.
 */
#pragma once

#include "analysis/ending/scene.h"
#include "image/dwarf/inlines.h"

struct place {
	struct site site;
	/* The inlined function's, if it is in one. NULL where nothing is mapped. */
	const char *name;
	bool is_inlined;
	/* Its line is 0 if there is none. */
	struct source_line source;
	/* For the frame of a true function: as in struct scene_frame. */
	enum frame_origin origin;
	uint64_t count, omitted;
};

typedef VECTOR(struct place) place_list;

/* The innermost inlined call there, if any. */
struct place place_of_site(struct inlines *inlines, struct site site);

/* These two add to an empty list, and are false when memory runs out. */
bool places_of_stack(struct inlines *inlines, const scene_stack *stack, place_list *places);

/* In the order in which they ran. If none of the code has lines, its blocks take their place. */
bool places_of_last_lines(struct inlines *inlines, const struct scene *scene, size_t most,
			  place_list *places);
