#include "output/counts/fields.h"

#include <inttypes.h>

#include "image/locate/locate.h"
#include "output/plain_text.h"

#define HEX_DIGITS "0123456789abcdef"

struct twin_key {
	char text[32];
};

static struct twin_key twin_of(const char *key)
{
	struct twin_key twin;

	snprintf(twin.text, sizeof(twin.text), "%s_hex", key);
	return twin;
}

void field_check(struct json_fields fields, const char *key, bool is_sound)
{
	if (!is_sound && !fields.document->bad_key)
		fields.document->bad_key = key;
}

static json_t *get(struct json_fields fields, const char *key)
{
	return json_object_get(fields.object, key);
}

/* Takes the value over. */
static void put(struct json_fields fields, const char *key, json_t *value)
{
	field_check(fields, key, json_object_set_new(fields.object, key, value) == 0);
}

static void put_twin(struct json_fields fields, const char *key, json_t *value)
{
	field_check(fields, key, json_object_set_new(fields.object, twin_of(key).text, value) == 0);
}

bool field_exists(struct json_fields fields, const char *key, bool wanted)
{
	return fields_are_read(fields) ? get(fields, key) != NULL : wanted;
}

/* Whether the member is null. When writing, it is made so if that is `wanted`. */
static bool field_null(struct json_fields fields, const char *key, bool wanted)
{
	if (fields_are_read(fields))
		return json_is_null(get(fields, key));
	if (wanted)
		put(fields, key, json_null());
	return wanted;
}

void field_flag(struct json_fields fields, const char *key, bool *flag)
{
	if (!fields_are_read(fields)) {
		put(fields, key, json_boolean(*flag));
		return;
	}
	field_check(fields, key, json_is_boolean(get(fields, key)));
	*flag = json_is_true(get(fields, key));
}

/* Returns what is read, or else what was written. */
static int64_t field_integer(struct json_fields fields, const char *key, int64_t value,
			     int64_t least, int64_t most)
{
	if (!fields_are_read(fields)) {
		put(fields, key, json_integer(value));
		return value;
	}
	value = json_integer_value(get(fields, key));
	bool is_sound = json_is_integer(get(fields, key)) && value >= least && value <= most;
	field_check(fields, key, is_sound);
	return is_sound ? value : 0;
}

void field_i32(struct json_fields fields, const char *key, int32_t *number)
{
	*number = (int32_t)field_integer(fields, key, *number, INT32_MIN, INT32_MAX);
}

void field_u32(struct json_fields fields, const char *key, uint32_t *number)
{
	*number = (uint32_t)field_integer(fields, key, *number, 0, UINT32_MAX);
}

static json_t *hex_json(uint64_t number)
{
	return json_sprintf("0x%" PRIx64, number);
}

static bool parse_hex(const json_t *value, uint64_t *number)
{
	const char *text = json_string_value(value);
	if (!text || strncmp(text, "0x", 2) != 0)
		return false;

	size_t digits = strspn(text + 2, HEX_DIGITS);
	*number = strtoull(text, NULL, 16);
	return digits && digits <= 2 * sizeof(*number) && !text[2 + digits];
}

void field_hex(struct json_fields fields, const char *key, uint64_t *number)
{
	if (fields_are_read(fields))
		field_check(fields, key, parse_hex(get(fields, key), number));
	else
		put(fields, key, hex_json(*number));
}

void field_count(struct json_fields fields, const char *key, uint64_t *count)
{
	int64_t held = field_integer(fields, key, (int64_t)MIN(*count, INT64_MAX), 0, INT64_MAX);

	if (fields_are_read(fields)) {
		const json_t *twin = held == INT64_MAX ? get(fields, twin_of(key).text) : NULL;
		*count = held;
		field_check(fields, key, !twin || parse_hex(twin, count));
	} else if (*count > INT64_MAX && fields.document->is_exact) {
		put_twin(fields, key, hex_json(*count));
	}
}

void field_optional_count(struct json_fields fields, const char *key, uint64_t *count)
{
	if (!field_null(fields, key, !*count))
		field_count(fields, key, count);
}

/* Fills half as many bytes as the string is long. */
static bool parse_bytes(const json_t *value, uint8_t *bytes)
{
	const char *text = json_string_value(value);
	size_t length = json_string_length(value);

	if (!text || length % 2 || strspn(text, HEX_DIGITS) != length)
		return false;
	for (size_t i = 0; i < length / 2; i++)
		bytes[i] = strtoul((char[]){text[2 * i], text[2 * i + 1], 0}, NULL, 16);
	return true;
}

static json_t *bytes_json(const char *name)
{
	size_t size = strlen(name);
	char *text = malloc(2 * size + 1);

	for (size_t i = 0; text && i < size; i++)
		snprintf(text + 2 * i, 3, "%02x", (uint8_t)name[i]);
	json_t *string = text ? json_stringn(text, 2 * size) : NULL;
	free(text);
	return string;
}

/* NULL if it is no string. */
static const char *read_name(struct json_fields fields, const char *key)
{
	const json_t *twin = get(fields, twin_of(key).text);
	if (!twin)
		return json_string_value(get(fields, key));

	uint8_t *bytes = arena_alloc(&fields.document->arena, json_string_length(twin) / 2 + 1);
	return bytes && parse_bytes(twin, bytes) ? (const char *)bytes : NULL;
}

void field_name(struct json_fields fields, const char *key, const char **name)
{
	if (fields_are_read(fields)) {
		const char *read = read_name(fields, key);
		field_check(fields, key, read != NULL);
		*name = read ? read : "";
		return;
	}
	put(fields, key, plain_text_json(*name));
	const char *held = json_string_value(get(fields, key));
	if (fields.document->is_exact && held && *name && strcmp(held, *name) != 0)
		put_twin(fields, key, bytes_json(*name));
}

void field_optional_name(struct json_fields fields, const char *key, const char **name)
{
	if (!field_null(fields, key, !*name))
		field_name(fields, key, name);
}

void field_choice(struct json_fields fields, const char *key, const char *const *words,
		  size_t count, unsigned *choice)
{
	const char *word = words[*choice];

	field_name(fields, key, &word);
	while (count && (!words[count - 1] || strcmp(words[count - 1], word) != 0))
		count--;
	field_check(fields, key, count > 0);
	if (count && fields_are_read(fields))
		*choice = count - 1;
}

void field_build_id(struct json_fields fields, const char *key, struct build_id *id)
{
	if (field_null(fields, key, !id->size))
		return;
	if (!fields_are_read(fields)) {
		put(fields, key, json_string(build_id_text(id).digits));
		return;
	}
	size_t size = json_string_length(get(fields, key)) / 2;
	bool is_sound = size <= sizeof(id->bytes) && parse_bytes(get(fields, key), id->bytes);
	field_check(fields, key, is_sound);
	id->size = is_sound ? size : 0;
}

struct json_fields field_object(struct json_fields fields, const char *key)
{
	if (!fields_are_read(fields))
		put(fields, key, json_object());
	field_check(fields, key, json_is_object(get(fields, key)));
	return (struct json_fields){fields.document, get(fields, key)};
}

struct json_fields field_array(struct json_fields fields, const char *key, size_t *count)
{
	if (fields_are_read(fields))
		*count = json_array_size(get(fields, key));
	else
		put(fields, key, json_array());
	field_check(fields, key, json_is_array(get(fields, key)));
	return (struct json_fields){fields.document, get(fields, key)};
}

/* Without memory it gives no object, and the first member then fails. */
struct json_fields field_item(struct json_fields array, size_t index)
{
	if (!fields_are_read(array)) {
		index = json_array_size(array.object);
		json_array_append_new(array.object, json_object());
	}
	return (struct json_fields){array.document, json_array_get(array.object, index)};
}
