/* What the programs around libipt share: their command line. They exit on any failure to set up. */
#pragma once

#include <intel-pt.h>

struct peer_input {
	struct pt_config config;
	struct pt_image_section_cache *sections;
	struct pt_image *image;
};

/* The arguments are FAMILY/MODEL/STEPPING TRACE [FILE@ADDRESS[:OFFSET:SIZE]]... */
void peer_open(struct peer_input *input, int argc, char **argv);
void peer_close(struct peer_input *input);

_Noreturn void peer_fail(const char *what);
