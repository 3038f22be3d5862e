#include "input/process_end.h"

#include <endian.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

enum {
	MOST_SIGNAL = 127,
	MOST_STATUS = 255,
};

void process_end_put(const struct process_end *end, uint8_t bytes[PROCESS_END_SIZE])
{
	const uint64_t numbers[] = {htole64(end->pid),	   htole64(end->tid),
				    htole64(end->signal),  htole64(end->status),
				    htole64(end->address), htole64(end->is_command)};

	memcpy(bytes, numbers, PROCESS_END_SIZE);
}

bool process_end_read(struct reader body, struct process_end *end)
{
	if (body.left < PROCESS_END_SIZE)
		return false;

	uint64_t pid = read_u64(&body), tid = read_u64(&body);
	uint64_t signal = read_u64(&body), status = read_u64(&body), address = read_u64(&body);
	*end = (struct process_end){(int32_t)pid, (int32_t)tid, signal,
				    status,	  address,	read_u64(&body) & 1};
	return pid && pid <= INT32_MAX && tid <= INT32_MAX && signal <= MOST_SIGNAL &&
	       status <= MOST_STATUS;
}

/* Linux numbers the signals alike on every architecture that has a trace. */
bool signal_is_crash(uint32_t signal)
{
	return signal == SIGSEGV || signal == SIGBUS || signal == SIGILL || signal == SIGFPE ||
	       signal == SIGTRAP || signal == SIGABRT || signal == SIGSYS;
}

struct signal_name signal_name(uint32_t signal)
{
	const char *name = sigabbrev_np((int)signal);
	struct signal_name result;

	if (name)
		snprintf(result.text, sizeof(result.text), "SIG%s", name);
	else
		snprintf(result.text, sizeof(result.text), "signal %" PRIu32, signal);
	return result;
}
