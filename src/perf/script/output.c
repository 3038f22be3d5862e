#include "perf/script/output.h"

#include <errno.h>
#include <unistd.h>

void output_write(struct output *output, struct text *text)
{
	size_t size = text->size;

	text->size = 0;
	output->size += size;
	if (output->uses_stdout) {
		if (size && !output->error && fwrite(text->data, size, 1, stdout) != 1)
			output->error = error_os("cannot write the output");
		return;
	}
	for (size_t done = 0; !output->error && done < size;) {
		ssize_t written = write(output->fd, text->data + done, size - done);
		if (written >= 0)
			done += written;
		else if (errno != EINTR)
			output->error = error_os("cannot write the output");
	}
}

void output_take(struct output *output, struct printer *printer)
{
	if (printer->out.failed || printer->scratch.failed) {
		printer_fail(printer, error_no_memory());
		printer->size_at_error = 0;
	}
	if (printer->error)
		printer->out.size = printer->size_at_error;
	output_write(output, &printer->out);
	if (output->error)
		error_free(printer->error);
	else
		output->error = printer->error;
	printer->error = NULL;
}
