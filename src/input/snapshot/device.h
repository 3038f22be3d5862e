/* One device file of an Arm snapshot: a core, a trace source, or a piece of memory. */
#pragma once

#include "input/snapshot/ini_file.h"

struct snapshot_device {
	struct ini_file file;
	/* The last two are "" if the file does not say. */
	const char *name, *class, *type;
	/* A core's place among the cores. -1 for other devices. */
	int32_t cpu;
	/* A trace source's place in the recording's `etm_sources`. -1 until it is there. */
	int32_t source;
	/* Its dumps can hold code that the trace runs through. */
	bool holds_code;
};

struct dump_file {
	const char *path, *stored_at;
	struct bytes contents;
};

/* Those of all devices so far. Each file is mapped once, however many dumps lie in it. */
struct snapshot_dumps {
	size_t count;
	VECTOR(struct dump_file) files;
};

MUST_CHECK struct hwt_error *snapshot_device_read(struct recording *recording, const char *path,
						  struct snapshot_device *device);

/* Sets the registers and the trace ID of a source whose protocol and profile are set. */
MUST_CHECK struct hwt_error *snapshot_device_registers(const struct snapshot_device *device,
						       struct etm_source *source);

/* Adds its dumps to the recording's code. Where dumps overlap, the first one counts. */
MUST_CHECK struct hwt_error *snapshot_device_place_dumps(struct recording *recording,
							 const struct snapshot_device *device,
							 struct snapshot_dumps *dumps);
