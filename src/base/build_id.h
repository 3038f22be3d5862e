/* The identity of a binary: its GNU build id. */
#pragma once

#include <stdint.h>

enum {
	BUILD_ID_MAX_SIZE = 20
};

struct build_id {
	/* 0 if unknown. */
	uint8_t size;
	uint8_t bytes[BUILD_ID_MAX_SIZE];
};
