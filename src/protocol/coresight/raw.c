/*
 * A bare CoreSight dump. How its packets are encoded depends on the trace unit's registers, which
 * the dump lacks. We assume the usual values for the kind of core, and the user can correct them.
 */
#include <gelf.h>
#include <strings.h>

#include "base/file.h"
#include "base/nearest.h"
#include "protocol/coresight/config.h"
#include "protocol/coresight/frames.h"
#include "protocol/protocol.h"

enum {
	TRCCONFIGR_TS = 1 << 11,
	ETMCR_TIMESTAMPS = 1 << 28,
};

/* From Arm's "Addenda to the ABI". */
enum {
	TAG_FILE = 1,
	TAG_CPU_RAW_NAME = 4,
	TAG_CPU_NAME = 5,
	TAG_CPU_ARCH_PROFILE = 7,
	TAG_COMPATIBILITY = 32,
};

struct settings {
	struct raw_settings base;
	const char *profile;
	/* NULL if the bytes are to tell. */
	const char *framing_name;
	enum etm_framing framing;
	/* 0 stands for all. */
	uint64_t trace_id;
	struct raw_assignment last_register;
	bool has_register[ETM_REGISTER_COUNT];
	uint32_t registers[ETM_REGISTER_COUNT];
	/* Its protocol comes with the kind of trace, and the rest from check(). */
	struct etm_source source;
};

static bool take_kind(void *settings, const char *kind)
{
	return etm_parse_protocol(kind, &((struct settings *)settings)->source.protocol);
}

static struct hwt_error *take_framing(void *settings)
{
	static const char *const names[] = {
		[FRAMING_NONE] = "none",
		[FRAMING_MEMORY] = "memory",
		[FRAMING_PORT] = "tpiu",
		[FRAMING_DSTREAM] = "dstream",
	};
	struct settings *raw = settings;

	for (raw->framing = 0; raw->framing < ARRAY_SIZE(names); raw->framing++)
		if (!strcasecmp(raw->framing_name, names[raw->framing]))
			return NULL;
	return suggest_among("none memory tpiu dstream", raw->framing_name,
			     error_new(HWT_ERROR_USAGE, "expected none, memory, tpiu or dstream"));
}

static struct hwt_error *take_trace_id(void *settings)
{
	const struct settings *raw = settings;

	return raw->trace_id ? NULL : error_new(HWT_ERROR_USAGE, "no source has the ID 0");
}

/* False if there is none of that name. */
static bool set_register(struct settings *raw, const char *name, size_t length, uint32_t value)
{
	for (size_t i = 0; i < ETM_REGISTER_COUNT; i++) {
		const char *known = etm_registers[i].name;
		if (strlen(known) == length && !strncasecmp(name, known, length)) {
			raw->has_register[i] = true;
			raw->registers[i] = value;
			return true;
		}
	}
	return false;
}

static struct hwt_error *take_register(void *settings)
{
	struct settings *raw = settings;
	const char *argument = raw->last_register.text;
	size_t length = strcspn(argument, "=");

	if (argument[length] && set_register(raw, argument, length, raw->last_register.value))
		return NULL;

	struct nearest nearest = nearest_to(argument, length);
	for (size_t i = 0; argument[length] && i < ETM_REGISTER_COUNT; i++)
		nearest_consider(&nearest, etm_registers[i].name);
	return nearest_suggest(
		&nearest,
		error_new(HWT_ERROR_USAGE,
			  "expected NAME=VALUE for TRCCONFIGR, TRCIDR0, TRCIDR1, TRCIDR2, "
			  "TRCIDR8, TRCDEVARCH, ETMCR, ETMIDR or ETMCCER"));
}

static struct hwt_error *take_rate(void *settings)
{
	const struct raw_settings *base = settings;

	return base->timestamp_hz ? NULL : error_new(HWT_ERROR_USAGE, "the rate cannot be 0");
}

#define AT(member) offsetof(struct settings, member)

static const struct raw_option options[] = {
	{"profile", "CORE", "a, r, m or a name such as cortex-m4 (default: as the ELF file, or a)",
	 0, AT(profile), NULL},
	{"frames", "KIND", "none, memory, tpiu or dstream (default: as the bytes look)", 0,
	 AT(framing_name), take_framing},
	{"trace-id", "N", "the one source to take from the frames (default: all)",
	 ETM_LAST_TRACE_ID, AT(trace_id), take_trace_id},
	{"reg", "NAME=VALUE", "a register such as TRCIDR2 or ETMCR; can be repeated", UINT32_MAX,
	 AT(last_register), take_register},
	{"timestamp-hz", "N", "the rate of the timestamps; gives samples a time", TIMEBASE_MAX_HZ,
	 AT(base.timestamp_hz), take_rate},
	{0},
};

static const char *option_given(const void *settings)
{
	const struct settings *raw = settings;

	if (memchr(raw->has_register, true, sizeof(raw->has_register)))
		return "--reg";
	if (raw->profile)
		return "--profile";
	if (raw->framing_name)
		return "--frames";
	return raw->trace_id ? "--trace-id" : NULL;
}

static bool has_public_options(const struct hwt_memory_options *given)
{
	return given->core || given->timestamp_hz || given->register_count;
}

static struct hwt_error *take_public_options(void *settings, const struct hwt_memory_options *given)
{
	static const enum etm_protocol protocols[] = {
		[HWT_ETM4] = ETM_V4, [HWT_ETE] = ETM_ETE, [HWT_ETM3] = ETM_V3, [HWT_PTM] = ETM_PTM};
	struct settings *raw = settings;

	if (given->timestamp_hz > TIMEBASE_MAX_HZ)
		return error_new(HWT_ERROR_USAGE, "no clock is as fast as that timestamp_hz");
	for (size_t i = 0; i < given->register_count; i++) {
		const struct hwt_register *reg = &given->registers[i];
		if (!set_register(raw, reg->name, strlen(reg->name), reg->value))
			return error_new(HWT_ERROR_USAGE, "there is no register %s", reg->name);
	}
	raw->source.protocol = protocols[given->protocol];
	raw->profile = given->core;
	raw->base.timestamp_hz = given->timestamp_hz;
	return NULL;
}

/* Toolchains put the public attributes first, and in them those of the whole file. */
static uint64_t profile_attribute(struct reader reader)
{
	bool known_format = read_u8(&reader) == 'A';

	read_u32(&reader);
	if (!known_format || strcmp(read_string(&reader), "aeabi") != 0 ||
	    read_u8(&reader) != TAG_FILE)
		return 0;
	read_u32(&reader);
	while (reader.left) {
		uint64_t tag = read_uleb(&reader);
		bool is_text = tag == TAG_CPU_RAW_NAME || tag == TAG_CPU_NAME ||
			       (tag > TAG_COMPATIBILITY && tag % 2);
		uint64_t number = is_text ? 0 : read_uleb(&reader);

		if (tag == TAG_CPU_ARCH_PROFILE)
			return number;
		if (is_text || tag == TAG_COMPATIBILITY)
			read_string(&reader);
	}
	return 0;
}

static uint64_t find_profile(Elf *elf)
{
	GElf_Ehdr header;
	if (!gelf_getehdr(elf, &header) || header.e_machine != EM_ARM)
		return 0;

	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		GElf_Shdr about;
		if (!gelf_getshdr(section, &about) || about.sh_type != SHT_ARM_ATTRIBUTES)
			continue;
		const Elf_Data *data = elf_rawdata(section, NULL);
		if (data && data->d_buf)
			return profile_attribute(
				reader_of((struct bytes){data->d_buf, data->d_size}));
	}
	return 0;
}

/* The profile that the first 32-bit Arm firmware among the images was built for, or else A. */
static const char *assume_profile(const char *const *images, size_t count)
{
	uint64_t letter = 0;

	elf_version(EV_CURRENT);
	for (size_t i = 0; i < count && letter != 'A' && letter != 'R' && letter != 'M'; i++) {
		struct bytes contents;
		error_free(file_map(images[i], &contents));
		Elf *elf = elf_memory((char *)contents.data, contents.size);
		letter = elf ? find_profile(elf) : 0;
		elf_end(elf);
		file_unmap(&contents);
	}
	return letter == 'M' ? "m" : letter == 'R' ? "r" : "a";
}

#define EXPECTED_CORE "expected a, r, m or a name such as cortex-a53 or armv8.1-m"

static struct hwt_error *check(void *settings, const char *const *images, size_t image_count)
{
	struct settings *raw = settings;
	struct etm_source *source = &raw->source;
	const char *core = raw->profile ? raw->profile : assume_profile(images, image_count);

	if (!etm_parse_core(core, source))
		return error_reword(
			error_new(HWT_ERROR_USAGE, "--profile %s: " EXPECTED_CORE, core),
			"core %s: " EXPECTED_CORE, core);
	source->cpu = -1;
	source->trace_id = raw->trace_id;
	etm_assume_registers(source);
	if (raw->base.timestamp_hz) {
		source->timestamp_source = ETM_TIMESTAMPS_VIRTUAL;
		source->config |= source->protocol >= ETM_V4 ? TRCCONFIGR_TS : ETMCR_TIMESTAMPS;
	}
	for (size_t i = 0; i < ETM_REGISTER_COUNT; i++) {
		const struct etm_register *reg = &etm_registers[i];

		if (!raw->has_register[i])
			continue;
		if (!etm_has_register(source->protocol, reg))
			return error_reword(
				error_new(HWT_ERROR_USAGE, "--reg %s needs --raw %s", reg->name,
					  reg->since_v4 ? "etm4 or ete" : "etm3 or ptm"),
				"%s has no register %s", etm_protocol_name(source->protocol),
				reg->name);
		etm_set_register(source, reg, raw->registers[i]);
	}
	return NULL;
}

static struct hwt_error *configure(const void *settings, struct recording *recording)
{
	const struct settings *raw = settings;
	struct trace_queue *queue = recording->queues.items;
	enum etm_framing framing =
		raw->framing_name ? raw->framing : guess_framing(queue->buffers.items->bytes);

	if (raw->trace_id && framing == FRAMING_NONE)
		return error_new(
			HWT_ERROR_USAGE,
			"%s: has no frames for --trace-id to choose from; if it does, name their kind with --frames",
			recording->path);
	recording->timed = raw->base.timestamp_hz;
	if (recording->timed)
		recording->timebase = timebase_of_rate(raw->base.timestamp_hz);

	struct etm_sources *sources = etm_attach_sources(recording, 1);
	if (!sources ||
	    !etm_attach_queue_config(recording, queue, (struct etm_queue_config){framing, 1}))
		return error_no_memory();
	sources->items[sources->count++] = raw->source;
	return NULL;
}

const struct raw_ops etm_raw_ops = {
	.settings_size = sizeof(struct settings),
	.subject = "an Arm trace",
	.possessive = "Arm's",
	.kinds = "etm4, ete, etm3, ptm",
	.title = "Raw Arm CoreSight",
	.options = options,
	.take_kind = take_kind,
	.option_given = option_given,
	.public_kinds = 1 << HWT_ETM4 | 1 << HWT_ETE | 1 << HWT_ETM3 | 1 << HWT_PTM,
	.has_public_options = has_public_options,
	.take_public_options = take_public_options,
	.check = check,
	.configure = configure,
};
