/* CoreSight's AUXTRACE_INFO: three words, then a block of registers for each CPU. */
#include "protocol/coresight/metadata.h"

#include <inttypes.h>

#include "input/opening.h"
#include "input/perf/events.h"

#define MAGIC_ETM3 UINT64_C(0x3030303030303030)
#define MAGIC_ETM4 UINT64_C(0x4040404040404040)
#define MAGIC_ETE UINT64_C(0x5050505050505050)

enum {
	LATEST_VERSION = 2,
	/* Version 0 has no count of a block's registers. */
	V0_ETM3_REGISTERS = 4,
	V0_ETM4_REGISTERS = 7,
	TIMESTAMPS_VIRTUAL = 1,
	/* The major version in ETMIDR. */
	ETMIDR_PTM = 3,
};

/* Some releases of perf set bit 31 to say that the id is a guess, which HW_ID records correct. */
static uint8_t trace_id_of(uint64_t value)
{
	value &= INT32_MAX;
	return etm_is_source_id(value) ? (uint8_t)value : 0;
}

static void read_etm3(struct reader registers, struct etm_source *source)
{
	source->config = (uint32_t)read_u64(&registers);
	source->trace_id = trace_id_of(read_u64(&registers));
	source->ccer = (uint32_t)read_u64(&registers);
	source->idr0 = (uint32_t)read_u64(&registers);
	source->protocol = (source->idr0 >> 8 & 0xf) == ETMIDR_PTM ? ETM_PTM : ETM_V3;
	source->architecture = 7;
}

/* Each release of perf adds words at the end. Those that a block lacks read as 0. */
static void read_etm4(struct reader registers, bool ete, struct etm_source *source)
{
	source->protocol = ete ? ETM_ETE : ETM_V4;
	source->architecture = ete ? 9 : 8;
	source->config = (uint32_t)read_u64(&registers);
	source->trace_id = trace_id_of(read_u64(&registers));
	source->idr0 = (uint32_t)read_u64(&registers);
	source->idr1 = (uint32_t)read_u64(&registers);
	source->idr2 = (uint32_t)read_u64(&registers);
	source->idr8 = (uint32_t)read_u64(&registers);
	read_u64(&registers); /* TRCAUTHSTATUS */
	if (ete)
		source->devarch = (uint32_t)read_u64(&registers);
	source->virtual_time = read_u64(&registers) == TIMESTAMPS_VIRTUAL;
}

static struct hwt_error *damaged(const struct recording *recording, const char *how)
{
	return error_new(HWT_ERROR_FORMAT, "%s: its AUXTRACE_INFO record %s", recording->path, how);
}

static struct hwt_error *read_source(struct recording *recording, struct reader *info,
				     uint64_t version)
{
	uint64_t magic = read_u64(info);
	uint64_t cpu = read_u64(info);
	uint64_t count = magic == MAGIC_ETM3 ? V0_ETM3_REGISTERS : V0_ETM4_REGISTERS;
	if (version)
		count = read_u64(info);
	struct reader registers =
		reader_of(read_bytes(info, MIN(count, UINT32_MAX) * sizeof(uint64_t)));
	if (info->overrun)
		return damaged(recording, "is too short for the CPUs that it counts");
	if (cpu > INT32_MAX)
		return damaged(recording, "has an impossible CPU number");

	struct etm_source source = {.cpu = (int32_t)cpu, .profile = ARM_PROFILE_A};
	if (magic == MAGIC_ETM3)
		read_etm3(registers, &source);
	else if (magic == MAGIC_ETM4 || magic == MAGIC_ETE)
		read_etm4(registers, magic == MAGIC_ETE, &source);
	else
		return error_new(HWT_ERROR_UNSUPPORTED,
				 "%s: CPU %d has a trace unit of unknown kind %#" PRIx64,
				 recording->path, source.cpu, magic);
	return vector_push(&recording->etm_sources, source) ? NULL : error_no_memory();
}

static int compare_cpus(const void *left, const void *right)
{
	const struct etm_source *a = left, *b = right;
	return COMPARE(a->cpu, b->cpu);
}

struct etm_source *etm_setup_source_of(const struct recording *recording, int32_t cpu)
{
	struct etm_source key = {.cpu = cpu};
	if (!recording->etm_sources.count)
		return NULL;
	return bsearch(&key, recording->etm_sources.items, recording->etm_sources.count,
		       sizeof(key), compare_cpus);
}

static struct hwt_error *read_info(struct recording *recording)
{
	struct reader info = reader_of(recording->trace_info);
	uint64_t version = read_u64(&info);
	uint32_t cpus = read_u32(&info);
	recording->trace_event = perf_events_of_pmu(recording, read_u32(&info));
	recording->snapshots = read_u64(&info);
	if (info.overrun)
		return damaged(recording, "is too short for CoreSight");
	if (version > LATEST_VERSION)
		return error_new(HWT_ERROR_UNSUPPORTED,
				 "%s: its CoreSight metadata is of version %" PRIu64
				 ", and hwtrace knows 0 to %d",
				 recording->path, version, LATEST_VERSION);
	if (!recording->trace_event)
		return damaged(recording, "refers to an event that it lacks");

	struct hwt_error *error = NULL;
	for (uint32_t i = 0; !error && i < cpus; i++)
		error = read_source(recording, &info, version);
	vector_sort(&recording->etm_sources, compare_cpus);
	return error;
}

/* The source that a HW_ID record is about, or NULL if it is of no use. */
static struct etm_source *subject_of(const struct recording *recording, const struct record *record)
{
	bool known_version = record->hardware_id >> 60 == 0;
	return known_version ? etm_setup_source_of(recording, record->cpu) : NULL;
}

static void assign_id(struct etm_source *source, uint64_t hardware_id)
{
	bool has_sink = hardware_id >> 56 & 0xf;
	source->trace_id = trace_id_of(hardware_id & 0xff);
	source->sink = has_sink ? (uint32_t)(hardware_id >> 8) : 0;
}

/* A kernel that writes HW_ID records picks ids as it goes, and the metadata's mean nothing. */
static struct hwt_error *read_hardware_ids(struct recording *recording)
{
	size_t used = 0, unused = 0;
	for (moment_t i = 0; i < recording->sideband.count; i++) {
		if (recording_record_type(recording, i) != PERF_RECORD_AUX_OUTPUT_HW_ID)
			continue;
		struct record record;
		recording_record(recording, i, &record);
		struct etm_source *subject = subject_of(recording, &record);
		if (!subject) {
			unused++;
			continue;
		}
		if (!used++) {
			vector_for_each(source, &recording->etm_sources)
				source->trace_id = 0;
		}
		assign_id(subject, record.hardware_id);
	}
	if (!unused)
		return NULL;
	return opening_warn(
		recording, "skipped %zu HW_ID record%s of an unknown version or for an unknown CPU",
		unused, unused == 1 ? "" : "s");
}

struct hwt_error *etm_setup_read(struct recording *recording)
{
	struct hwt_error *error = read_info(recording);
	return error ? error : read_hardware_ids(recording);
}
