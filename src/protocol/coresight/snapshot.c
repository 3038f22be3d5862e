/* CoreSight's part of an Arm snapshot: the trace units' registers, and each buffer's format. */
#include <strings.h>

#include "base/limits.h"
#include "input/opening.h"
#include "input/snapshot/snapshot.h"
#include "protocol/coresight/config.h"

static bool is_source(const char *type)
{
	enum etm_protocol protocol;
	return etm_parse_protocol(type, &protocol);
}

static struct hwt_error *read_register(const struct ini_section *section,
				       const struct etm_register *reg, struct etm_source *source)
{
	const struct ini_entry *entry = ini_find(section, reg->name);
	if (!entry)
		return reg->essential ? ini_require(section, reg->name, &entry) : NULL;

	/* ETE's registers have 64 bits, of which the upper half is reserved. */
	uint64_t value = 0;
	struct hwt_error *error = ini_number(section, entry, UINT64_MAX, &value);
	etm_set_register(source, reg, (uint32_t)value);
	return error;
}

static struct hwt_error *read_registers(const struct snapshot_device *device,
					struct etm_source *source)
{
	const struct ini_section *section;
	struct hwt_error *error = ini_require_section(&device->file, "regs", &section);

	etm_assume_registers(source);
	for (size_t i = 0; !error && i < ETM_REGISTER_COUNT; i++) {
		if (etm_has_register(source->protocol, &etm_registers[i]))
			error = read_register(section, &etm_registers[i], source);
	}
	if (error)
		return error;

	const char *name = source->protocol >= ETM_V4 ? "TRCTRACEIDR" : "ETMTRACEIDR";
	uint64_t id = 0;
	error = ini_number(section, ini_find(section, name), UINT32_MAX, &id);
	source->trace_id = id & 0x7f;
	return error;
}

static struct hwt_error *add_source(struct recording *recording,
				    const struct snapshot_device *device,
				    const struct snapshot_device *core)
{
	struct etm_sources *sources = etm_sources_of(recording);
	struct etm_source *source = &sources->items[sources->count++];
	struct hwt_error *error = NULL;

	*source = (struct etm_source){.cpu = core ? core->cpu : -1,
				      .timestamp_source =
					      recording->timed ? ETM_TIMESTAMPS_VIRTUAL : 0};
	etm_parse_protocol(device->type, &source->protocol);
	bool is_known = etm_parse_core(core ? core->type : "", source);
	if (!core)
		error = opening_warn(recording, "no core is given for %s; assuming the A profile",
				     device->name);
	else if (!is_known)
		error = opening_warn(recording,
				     "%s has the unknown type '%s'; assuming the A profile",
				     core->name, core->type);
	return error ? error : read_registers(device, source);
}

static struct hwt_error *read_framing(const struct ini_section *section, enum etm_framing *framing)
{
	const struct ini_entry *format = ini_find(section, "format");

	if (!format || !strcasecmp(format->value, "coresight"))
		*framing = FRAMING_MEMORY;
	else if (!strcasecmp(format->value, "source_data"))
		*framing = FRAMING_NONE;
	else if (!strcasecmp(format->value, "dstream_coresight"))
		*framing = FRAMING_DSTREAM;
	else
		return ini_error(
			section, format->line,
			"the format '%s' is none of coresight, source_data and dstream_coresight",
			format->value);
	return NULL;
}

static struct hwt_error *begin_buffer(struct recording *recording,
				      const struct ini_section *section, struct trace_queue *queue)
{
	struct etm_queue_config config = {0};

	if (!recording->config && !etm_attach_sources(recording, LIMIT_SNAPSHOT_SOURCES))
		return error_no_memory();
	struct hwt_error *error = read_framing(section, &config.framing);
	return error || etm_attach_queue_config(recording, queue, config) ? error
									  : error_no_memory();
}

/* Bytes without frames have one source, and in frames each source needs an ID of its own. */
static bool connect_source(const struct recording *recording, struct trace_queue *queue,
			   size_t number)
{
	const struct etm_sources *sources = etm_sources_of(recording);
	struct etm_queue_config *config = queue->config;

	for (size_t i = 0; i < sources->count; i++) {
		if (config->source_mask >> i & 1 &&
		    (config->framing == FRAMING_NONE ||
		     sources->items[i].trace_id == sources->items[number].trace_id))
			return false;
	}
	config->source_mask |= 1ULL << number;
	return true;
}

/* An ID of 0 stands for all IDs, which is wrong for a source that is merely switched off. */
static void drop_idle_sources(const struct recording *recording, struct trace_queue *queue)
{
	const struct etm_sources *sources = etm_sources_of(recording);
	struct etm_queue_config *config = queue->config;

	for (size_t i = 0; i < sources->count; i++) {
		uint64_t others = config->source_mask & ~(1ULL << i);

		if (others && !sources->items[i].trace_id)
			config->source_mask = others;
	}
}

const struct snapshot_ops etm_snapshot_ops = {is_source, begin_buffer, add_source, connect_source,
					      drop_idle_sources};
