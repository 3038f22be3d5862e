#include "opencsd_common.h"

#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
	MOST_REGISTERS = 6
};

struct unit {
	const char *protocol;
	uint32_t id;
	uint32_t registers[MOST_REGISTERS];
};

static _Noreturn void fail(const char *what)
{
	fprintf(stderr, "OpenCSD peer: cannot use %s\n", what);
	exit(1);
}

/* Reads the number behind the separator at `*text`, if there is one. */
static uint64_t next_number(char **text, uint64_t otherwise)
{
	return **text ? strtoull(*text + 1, text, 0) : otherwise;
}

static const uint8_t *map_file(const char *path, size_t *size)
{
	struct stat status;
	int file = open(path, O_RDONLY);
	if (file < 0 || fstat(file, &status) != 0)
		fail(path);

	const uint8_t *bytes = mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, file, 0);
	if (bytes == MAP_FAILED)
		fail(path);
	close(file);
	*size = status.st_size;
	return bytes;
}

static struct unit parse_unit(char *text)
{
	char *slash = text + strcspn(text, "/"), *rest = slash;
	struct unit unit = {.protocol = text, .id = next_number(&rest, 0)};

	for (int i = 0; i < MOST_REGISTERS; i++)
		unit.registers[i] = next_number(&rest, 0);
	*slash = '\0';
	return unit;
}

static void create_decoder(dcd_tree_handle_t tree, const char *name, const void *config)
{
	unsigned char id;
	if (ocsd_dt_create_decoder(tree, name, OCSD_CREATE_FLG_FULL_DECODER, config, &id))
		fail("these registers");
}

static void add_etm4(dcd_tree_handle_t tree, const struct unit *unit, ocsd_core_profile_t profile)
{
	const ocsd_etmv4_cfg config = {
		.reg_traceidr = unit->id,
		.reg_configr = unit->registers[0],
		.reg_idr0 = unit->registers[1],
		.reg_idr1 = unit->registers[2],
		.reg_idr2 = unit->registers[3],
		.reg_idr8 = unit->registers[4],
		.arch_ver = profile == profile_CortexM ? ARCH_V8 : ARCH_AA64,
		.core_prof = profile,
	};
	create_decoder(tree, OCSD_BUILTIN_DCD_ETMV4I, &config);
}

static void add_ete(dcd_tree_handle_t tree, const struct unit *unit)
{
	const ocsd_ete_cfg config = {
		.reg_traceidr = unit->id,
		.reg_configr = unit->registers[0],
		.reg_idr0 = unit->registers[1],
		.reg_idr1 = unit->registers[2],
		.reg_idr2 = unit->registers[3],
		.reg_idr8 = unit->registers[4],
		.reg_devarch = unit->registers[5],
		.arch_ver = ARCH_AA64,
		.core_prof = profile_CortexA,
	};
	create_decoder(tree, OCSD_BUILTIN_DCD_ETE, &config);
}

/* PTM's configuration has the same layout as ETMv3's. */
static void add_v7(dcd_tree_handle_t tree, const struct unit *unit, const char *name)
{
	const ocsd_etmv3_cfg config = {
		.reg_trc_id = unit->id,
		.reg_ctrl = unit->registers[0],
		.reg_ccer = unit->registers[1],
		.reg_idr = unit->registers[2],
		.arch_ver = ARCH_V7,
		.core_prof = profile_CortexA,
	};
	create_decoder(tree, name, &config);
}

static void add_unit(dcd_tree_handle_t tree, const struct unit *unit)
{
	if (strcmp(unit->protocol, "etm4") == 0)
		add_etm4(tree, unit, profile_CortexA);
	else if (strcmp(unit->protocol, "etm4-m") == 0)
		add_etm4(tree, unit, profile_CortexM);
	else if (strcmp(unit->protocol, "ete") == 0)
		add_ete(tree, unit);
	else if (strcmp(unit->protocol, "etm3") == 0)
		add_v7(tree, unit, OCSD_BUILTIN_DCD_ETMV3);
	else if (strcmp(unit->protocol, "ptm") == 0)
		add_v7(tree, unit, OCSD_BUILTIN_DCD_PTM);
	else
		fail(unit->protocol);
}

static dcd_tree_handle_t create_tree(char *units)
{
	dcd_tree_handle_t tree = NULL;

	while (units) {
		struct unit unit = parse_unit(strsep(&units, ","));
		if (!tree)
			tree = ocsd_create_dcd_tree(unit.id ? OCSD_TRC_SRC_FRAME_FORMATTED
							    : OCSD_TRC_SRC_SINGLE,
						    OCSD_DFRMTR_FRAME_MEM_ALIGN);
		add_unit(tree, &unit);
	}
	return tree;
}

/* Code in a buffer is what OpenCSD reads fastest. */
static void add_code(dcd_tree_handle_t tree, char *path)
{
	char *at = strrchr(path, '@'), *rest = at;
	if (!at)
		fail(path);

	uint64_t address = next_number(&rest, 0);
	uint64_t offset = next_number(&rest, 0);
	uint64_t size = next_number(&rest, UINT64_MAX);
	size_t file_size;
	*at = '\0';
	const uint8_t *bytes = map_file(path, &file_size);
	if (offset >= file_size)
		fail(path);
	if (size > file_size - offset)
		size = file_size - offset;
	if (ocsd_dt_add_buffer_mem_acc(tree, address, OCSD_MEM_SPACE_ANY, bytes + offset, size))
		fail(path);
}

static bool decode(dcd_tree_handle_t tree, const uint8_t *trace, size_t size)
{
	uint32_t used = 0;

	for (size_t at = 0; at < size; at += used) {
		ocsd_datapath_resp_t response =
			ocsd_dt_process_data(tree, OCSD_OP_DATA, at, size - at, trace + at, &used);
		if (!OCSD_DATA_RESP_IS_CONT(response) || !used)
			return false;
	}
	return ocsd_dt_process_data(tree, OCSD_OP_EOT, 0, 0, NULL, NULL) < OCSD_RESP_WAIT;
}

void peer_decode(int argc, char **argv, FnTraceElemIn take, void *context)
{
	if (argc < 3)
		fail("these arguments: give UNITS TRACE [FILE@ADDRESS[:OFFSET:SIZE]]...");

	dcd_tree_handle_t tree = create_tree(argv[1]);
	for (int i = 3; i < argc; i++)
		add_code(tree, argv[i]);

	size_t size;
	const uint8_t *trace = map_file(argv[2], &size);
	if (ocsd_dt_set_gen_elem_outfn(tree, take, context) || !decode(tree, trace, size))
		fail(argv[2]);
	ocsd_destroy_dcd_tree(tree);
}
