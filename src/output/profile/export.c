#include "output/profile/export.h"

#include <inttypes.h>
#include <unistd.h>

#include "analysis/edges.h"
#include "base/output_file.h"
#include "code/locate.h"
#include "code/stand_in_id.h"

enum {
	NAMED_BINARIES = 3
};

static const char *base_name(const char *path)
{
	const char *slash = strrchr(path, '/');
	return slash ? slash + 1 : path;
}

/* Ends a message with the busiest binaries, for the user to choose from. */
static struct hwt_error *offer_binaries(const struct profiles *profiles, const char *message)
{
	struct text names = {0};

	for (size_t i = 0; i < MIN(profiles->all.count, NAMED_BINARIES); i++)
		text_printf(&names, "%s%s", i ? ", " : "", profiles->all.items[i]->path);
	struct hwt_error *error =
		names.failed
			? error_no_memory()
			: error_new(HWT_ERROR_USAGE, "%s (the trace has %s%s)", message, names.data,
				    profiles->all.count > NAMED_BINARIES ? " and more" : "");
	text_free(&names);
	return error;
}

static struct hwt_error *error_nothing_ran(void)
{
	return error_new(HWT_ERROR_FORMAT,
			 "the profile is empty: no known code ran in the chosen part of the trace");
}

static struct hwt_error *error_not_found(const struct profile *profile)
{
	return error_new(HWT_ERROR_FORMAT,
			 "the profile is empty: the code of %s could not be read (see --symfs)",
			 profile->path);
}

static struct hwt_error *explain_absence(const struct profiles *profiles,
					 const struct binary_file *binary)
{
	if (!profiles->all.count)
		return error_nothing_ran();

	vector_for_each(profile, &profiles->all)
		if ((*profile)->build_id.size &&
		    !strcmp(base_name((*profile)->path), base_name(binary->path)))
			return error_new(HWT_ERROR_USAGE,
					 "%s is not the build that ran, whose build id is %s",
					 binary->path, build_id_text(&(*profile)->build_id).digits);
	return error_wrap(offer_binaries(profiles, "it did not run"), "the profile of %s is empty",
			  binary->path);
}

static const struct profile *find_profile(const struct profiles *profiles,
					  const struct binary_file *binary)
{
	struct build_id id =
		binary->build_id.size ? binary->build_id : stand_in_id_of(binary->bytes);
	const struct profile *profile = profiles_find(profiles, &id, binary->path);
	char whole[PATH_MAX];

	if (!profile && realpath(binary->path, whole))
		profile = profiles_find(profiles, &id, whole);
	return profile;
}

static struct hwt_error *check_profile(const struct profile *profile,
				       const struct binary_file *binary)
{
	const profile_counts_t *ranges = &profile->lists[PROFILE_RANGES];
	uint64_t address;

	if (!ranges->count)
		return error_not_found(profile);
	if (!binary_file_address_of(binary, ranges->items[0].from, &address))
		return error_new(HWT_ERROR_UNSUPPORTED,
				 "%s does not hold the code that ran: it is a kernel, or has only "
				 "debug information",
				 binary->path);
	return NULL;
}

static void warn_of_losses(const struct profile_losses *losses, bool is_coverage,
			   const struct export_request *request)
{
	char message[320];

	if (!losses->overflows && !losses->missing_code && !losses->damaged && !losses->gaps)
		return;
	snprintf(message, sizeof(message),
		 "TRACE WAS LOST (overflows: %" PRIu64 ", gaps: %" PRIu64 ", missing code: %" PRIu64
		 ", damage: %" PRIu64 "): %s",
		 losses->overflows, losses->gaps, losses->missing_code, losses->damaged,
		 is_coverage ? "code that is shown as not run may have run"
			     : "counts may be too low");
	request->warn(message);
}

struct hwt_error *export_profile(const struct profiles *profiles, const struct binary_file *binary,
				 profile_writer *write, const struct export_request *request)
{
	const struct profile *profile = find_profile(profiles, binary);
	if (!profile)
		return explain_absence(profiles, binary);

	struct text out = {0};
	struct hwt_error *error = check_profile(profile, binary);
	if (!error)
		error = write(profile, binary, &out);
	if (!error)
		error = out.failed ? error_no_memory()
				   : output_file_save(request->path, 0, out.data, out.size);
	if (!error)
		warn_of_losses(&profile->losses, write == profile_write_lcov, request);
	text_free(&out);
	return error;
}

/* Not a library, the kernel, the vDSO or a JIT's memory. */
static bool is_program(const struct profile *profile)
{
	const char *name = base_name(profile->path), *suffix = strrchr(name, '.');

	return *name != '[' && !strstr(name, ".so.") && !strstr(name, ".ko.") &&
	       strncmp(name, "vmlinux", strlen("vmlinux")) != 0 &&
	       !(suffix &&
		 (!strcmp(suffix, ".so") || !strcmp(suffix, ".ko") || !strcmp(suffix, ".map")));
}

/* The session's own image knows where its debug file is, be that in a cache or an archive. */
static struct hwt_error *open_recorded(const struct session *session, const struct profile *profile,
				       struct binary_file *binary)
{
	struct image *image;
	for (size_t i = 0; (image = history_image(session->history, i)); i++)
		if (image->kind == IMAGE_FILE && !strcmp(image->name, profile->path) &&
		    (!image->build_id.size ||
		     build_id_matches(&image->build_id, &profile->build_id)) &&
		    !image_is_missing(image))
			return binary_file_borrow(binary, image);

	const char *path = edges_find_file(session, profile);
	return path ? binary_file_open(binary, path) : error_not_found(profile);
}

/* A file that is not here can be named by its recorded path, or by the last part of that. */
static bool is_called(const char *recorded, const char *given)
{
	return !strcmp(recorded, given) ||
	       (*given != '/' && !strcmp(base_name(recorded), base_name(given)));
}

static bool is_only_recorded(const struct session *session, const char *given)
{
	struct image *image;
	for (size_t i = 0; (image = history_image(session->history, i)); i++)
		if (is_called(image->name, given))
			return access(given, F_OK) != 0;
	return false;
}

/* Without --binary, it is the only binary or the only program that ran. */
static struct hwt_error *open_chosen(const struct session *session, const struct profiles *profiles,
				     const char *given, struct binary_file *binary)
{
	const struct profile *chosen = NULL;
	size_t candidates = 0;

	if (!profiles->all.count)
		return error_nothing_ran();
	vector_for_each(profile, &profiles->all) {
		if (given ? is_called((*profile)->path, given)
			  : profiles->all.count == 1 || is_program(*profile)) {
			chosen = *profile;
			candidates++;
		}
	}
	if (candidates != 1)
		return offer_binaries(profiles, "choose a binary with --binary");

	return open_recorded(session, chosen, binary);
}

static struct hwt_error *export_session(struct session *session,
					const struct export_request *request, profile_writer *write)
{
	struct profiles profiles = {0};
	struct binary_file binary = {.path = ""};
	bool is_here = request->binary && !is_only_recorded(session, request->binary);
	struct hwt_error *error = is_here ? binary_file_open(&binary, request->binary) : NULL;
	const struct image *any = history_image(session->history, 0);

	if (!error && is_here && any)
		binary_file_use_cache(&binary, &any->search);
	if (!error)
		error = edges_count(session, &profiles);
	if (!error && !is_here)
		error = open_chosen(session, &profiles, request->binary, &binary);
	if (!error)
		error = export_profile(&profiles, &binary, write, request);
	binary_file_close(&binary);
	profiles_free(&profiles);
	return error;
}

struct hwt_error *export_bolt(struct session *session, const struct export_request *request)
{
	return export_session(session, request, profile_write_bolt);
}

struct hwt_error *export_llvm(struct session *session, const struct export_request *request)
{
	return export_session(session, request, profile_write_llvm);
}

struct hwt_error *export_autofdo(struct session *session, const struct export_request *request)
{
	return export_session(session, request, profile_write_autofdo);
}

struct hwt_error *export_lcov(struct session *session, const struct export_request *request)
{
	return export_session(session, request, profile_write_lcov);
}
