#include "api/trace.h"

static const struct mapping *mapping_at(const struct hwt_trace *trace,
					const struct hwt_thread *thread, uint64_t address)
{
	/* Code that comes from a callback is no file's. */
	if (trace->recording->code_reader.read)
		return NULL;
	return history_mapping(trace->session.history, known_thread_space(thread), address);
}

struct hwt_symbol hwt_find_symbol(struct hwt_trace *trace, const struct hwt_thread *thread,
				  uint64_t address)
{
	const struct mapping *mapping = mapping_at(trace, thread, address);
	if (!mapping)
		return (struct hwt_symbol){0};

	struct symbol symbol = mapping_symbol(mapping, address);
	return (struct hwt_symbol){symbol.name, symbol.offset, image_name(mapping->image),
				   mapping_offset(mapping, address)};
}

struct hwt_line hwt_find_line(struct hwt_trace *trace, const struct hwt_thread *thread,
			      uint64_t address)
{
	const struct mapping *mapping = mapping_at(trace, thread, address);
	struct source_line found =
		mapping ? lines_find(&trace->lines, mapping, address) : (struct source_line){0};

	return (struct hwt_line){found.line ? found.file : NULL, found.line};
}
