#include "base/error.h"

enum hwt_error_code hwt_error_get_code(const struct hwt_error *error)
{
	return error->code;
}

const char *hwt_error_message(const struct hwt_error *error)
{
	return error->message;
}

void hwt_error_free(struct hwt_error *error)
{
	error_free(error);
}
