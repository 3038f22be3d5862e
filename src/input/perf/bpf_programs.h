/* The machine code of BPF programs, from a header section. Read it once, then look up functions. */
#pragma once

#include "input/recording.h"

/* A program has one for each of its functions. */
struct bpf_function {
	uint64_t address;
	/* The hash of the program. */
	uint64_t tag;
	struct bytes code;
};

/* A zeroed one is empty. */
struct bpf_programs {
	/* By address. */
	VECTOR(struct bpf_function) functions;
};

/* Leaves out what is malformed. False when memory runs out. */
MUST_CHECK bool bpf_programs_read(struct bpf_programs *programs, const struct recording *recording);

/* The code of the function that a KSYMBOL record tells of. Can be empty. */
struct bytes bpf_programs_find(const struct bpf_programs *programs, uint64_t address,
			       const char *name);

void bpf_programs_free(struct bpf_programs *programs);
