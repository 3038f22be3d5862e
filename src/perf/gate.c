#include "perf/gate.h"

/* The sink that takes what comes at this time, or NULL. */
static struct sink *way_at(struct sink *sink, uint64_t ns)
{
	struct gate *gate = (struct gate *)sink;

	sink->failed = gate->output->failed;
	/* What came before the first timestamp did not happen at time 0. */
	ns = ns ? ns : gate->session->span.first;
	return windows_hold(&gate->session->windows, ns) ? gate->output : NULL;
}

static void pass_sample(struct sink *sink, const struct sample *sample)
{
	struct sink *output = way_at(sink, sample->time);
	if (output)
		output->sample(output, sample);
}

static void pass_branch_run(struct sink *sink, const struct branch_run *run)
{
	struct sink *output = way_at(sink, run->time);
	if (output)
		output->branch_run(output, run);
}

static void pass_fault(struct sink *sink, const struct fault_report *report)
{
	struct sink *output = way_at(sink, report->time);
	if (output)
		output->fault(output, report);
}

/* Records other than samples say how things are from then on, so all of them are needed. */
static void pass_record(struct sink *sink, moment_t record)
{
	struct gate *gate = (struct gate *)sink;
	const struct recording *recording = gate->session->recording;
	uint64_t ns = recording->sideband.items[record].time;

	if (way_at(sink, ns) || !ns ||
	    recording_record_type(recording, record) != PERF_RECORD_SAMPLE)
		gate->output->record(gate->output, record);
}

struct sink *gate_open(struct gate *gate, const struct session *session, struct sink *output)
{
	if (!session->windows.count)
		return output;

	*gate = (struct gate){*output, output, session};
	gate->sink.sample = pass_sample;
	gate->sink.branch_run = output->branch_run ? pass_branch_run : NULL;
	gate->sink.fault = pass_fault;
	gate->sink.record = pass_record;
	return &gate->sink;
}
