/*
 * Loads the snapshot directories that Arm's debuggers and trace libraries write. snapshot.ini names
 * a file for each device, and the trace's metadata. That lists the buffers, and says which sources
 * feed each buffer and which core each source follows.
 *
 * snapshot_load() follows those links, maps the buffers and places the memory dumps. It leaves the
 * sources' registers and the buffers' formats to the protocol, through a struct snapshot_ops.
 */
#pragma once

#include "base/text.h"
#include "input/snapshot/ini_file.h"

/* In an archive, an index holds the names of a snapshot's files, and how it is to be opened. */

/* The files lie beside it, and are called by their numbers, from 0. */
#define PACKED_SNAPSHOT_INDEX "snapshot.index"

/* Names lose the temporary `folder` that the snapshot was unpacked to, unless that is NULL. */
void packed_snapshot_write(const struct recording *recording, const char *folder,
			   struct text *index);

/* One device file: a core, a trace source, or a piece of memory. */
struct snapshot_device {
	struct ini_file file;
	/* The last two are "" if the file does not say. */
	const char *name, *class, *type;
	/* A core's place among the cores. -1 for other devices. */
	int32_t cpu;
	/* A trace source's number among those in use. -1 until a buffer needs it. */
	int32_t source;
	/* Its dumps can hold code that the trace runs through. */
	bool holds_code;
};

/* A protocol's part. All but the first are called in this order for each buffer. */
struct snapshot_ops {
	/* Whether a device of this type gives instruction trace. */
	bool (*is_source)(const char *type);
	struct hwt_error *(*begin_buffer)(struct recording *recording,
					  const struct ini_section *section,
					  struct trace_queue *queue);
	/* Only once for a source, and for at most LIMIT_SNAPSHOT_SOURCES. `core` can be NULL. */
	struct hwt_error *(*add_source)(struct recording *recording,
					const struct snapshot_device *source,
					const struct snapshot_device *core);
	/* False if the source's bytes could not be told from another's in this buffer. */
	bool (*connect)(const struct recording *recording, struct trace_queue *queue,
			size_t source);
	void (*end_buffer)(const struct recording *recording, struct trace_queue *queue);
};

struct snapshot_options {
	const struct snapshot_ops *ops;
	/* The one buffer to read, or NULL for all that hold instruction trace. */
	const char *buffer;
	/* The rate of the timestamps, if it is not the snapshot's own. */
	uint64_t timestamp_hz;
	/* As placed_code_add_image() takes them. */
	const char *const *images;
	size_t image_count;
};

/* Whether `path` is a directory with a snapshot.ini, or that file, or its index in an archive. */
bool is_snapshot(const char *path);

/* Fills in an empty recording, whose path is the snapshot's. */
MUST_CHECK struct hwt_error *snapshot_load(struct recording *recording,
					   const struct snapshot_options *options);
