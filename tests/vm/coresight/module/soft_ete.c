// SPDX-License-Identifier: MIT OR GPL-2.0-only
/*
 * The module of the arm64 guest, and of no other kernel. Linux's drivers for ETE and TRBE need
 * system registers that QEMU lacks, so this stands in for those two: for each "hwtrace,ete" in the
 * device tree, it registers a source and a CPU's own sink with Linux's CoreSight core. It also
 * tells the plugin, through the mailbox, what is in the system registers that any trace unit goes
 * by.
 */
#include <linux/coresight.h>
#include <linux/hrtimer.h>
#include <linux/io.h>
#include <linux/module.h>
#include <linux/of.h>
#include <linux/perf_event.h>
#include <linux/platform_device.h>
#include <linux/tracepoint.h>

#include "board.h"

/* The core exports these, and declares them in headers that are not installed. */
int etm_perf_symlink(struct coresight_device *source, bool link);
void coresight_set_percpu_sink(int cpu, struct coresight_device *sink);
int coresight_trace_id_read_cpu_id_map(int cpu, struct coresight_trace_id_map *ids);

enum {
	BUFFER_ALIGNMENT = 64,
	IGNORE_PACKET = 0x70,
	/* A plugin cannot interrupt the guest, so we look this often whether a buffer is full. */
	POLL_NS = 1000000,
};

/* An AUX ring. */
struct ring {
	struct list_head link;
	const struct perf_buffer *owner;
	bool overwrites;
	unsigned long size;
	u64 pages[];
};

struct ete {
	int cpu;
	u32 *registers;
	struct trace_buffer *buffer;
	/* While the sink is enabled. */
	struct perf_output_handle *handle;
	struct ring *ring;
	struct hrtimer poll;
};

static struct board *board;
/* The latest is first, as a ring outlives its owner a little. */
static LIST_HEAD(rings);
static DEFINE_SPINLOCK(rings_lock);

static struct ete *ete_of(struct coresight_device *device)
{
	return dev_get_drvdata(device->dev.parent);
}

static int source_cpu(struct coresight_device *source)
{
	return ete_of(source)->cpu;
}

static int source_enable(struct coresight_device *source, struct perf_event *event,
			 enum cs_mode mode, struct coresight_trace_id_map *ids)
{
	/* From bits of the event's config to those of TRCCONFIGR. */
	static const u32 features[] = {[8] = CONFIG_BRANCH_BROADCAST,
				       [12] = CONFIG_CYCLE_COUNTS,
				       [14] = CONFIG_CONTEXT_ID,
				       [28] = CONFIG_TIMESTAMPS,
				       [29] = CONFIG_RETURN_STACK};
	struct ete *ete = ete_of(source);
	u32 *registers = ete->registers, config = 0;

	if (mode != CS_MODE_PERF || !list_empty(&perf_event_addr_filters(event)->list))
		return -EOPNOTSUPP;
	for (unsigned bit = 0; bit < ARRAY_SIZE(features); bit++)
		config |= event->attr.config >> bit & 1 ? features[bit] : 0;
	registers[TRCCONFIGR] = config;
	registers[TRCCCCTLR] = 256;
	registers[TRCSYNCPR] = 12;
	registers[TRCTRACEIDR] = coresight_trace_id_read_cpu_id_map(ete->cpu, ids);
	registers[TRCVICTLR] = (event->attr.exclude_user ? VIEW_EXCLUDES_USER : 0) |
			       (event->attr.exclude_kernel ? VIEW_EXCLUDES_KERNEL : 0);
	writel(1, &registers[TRCPRGCTLR]);
	return 0;
}

static void source_disable(struct coresight_device *source, struct perf_event *event)
{
	writel(0, &ete_of(source)->registers[TRCPRGCTLR]);
}

static void *sink_allocate(struct coresight_device *sink, struct perf_event *event, void **pages,
			   int count, bool overwrites)
{
	struct ring *ring = kmalloc(struct_size(ring, pages, count), GFP_KERNEL);

	if (!ring)
		return NULL;
	ring->owner = event->rb;
	ring->overwrites = overwrites;
	ring->size = count * PAGE_SIZE;
	for (int i = 0; i < count; i++)
		ring->pages[i] = virt_to_phys(pages[i]);
	guard(spinlock_irqsave)(&rings_lock);
	list_add(&ring->link, &rings);
	return ring;
}

static void sink_free(void *config)
{
	struct ring *ring = config;

	guard(spinlock_irqsave)(&rings_lock);
	list_del(&ring->link);
	kfree(ring);
}

static struct ring *ring_of(const struct perf_output_handle *handle)
{
	struct ring *ring;

	guard(spinlock_irqsave)(&rings_lock);
	list_for_each_entry(ring, &rings, link)
	{
		if (ring->owner == handle->rb)
			return ring;
	}
	return NULL;
}

/* A TRBE starts at an aligned place. What it skips is padding that no AUX record describes. */
static void align_head(struct ring *ring, struct perf_output_handle *handle)
{
	unsigned long at = handle->head % ring->size;
	unsigned long gap = min(-at % BUFFER_ALIGNMENT, handle->size);

	memset(phys_to_virt(ring->pages[at / PAGE_SIZE] + at % PAGE_SIZE), IGNORE_PACKET, gap);
	perf_aux_output_skip(handle, gap);
}

/* Lets the buffer fill to the ring's edge, its tail or its watermark. False if it has no room. */
static bool start_buffer(struct ete *ete)
{
	struct perf_output_handle *handle = ete->handle;
	struct ring *ring = ete->ring;
	unsigned long room = ring->size;

	perf_aux_output_flag(handle, PERF_AUX_FLAG_CORESIGHT_FORMAT_RAW);
	if (!ring->overwrites) {
		align_head(ring, handle);
		room = min(round_down(handle->head + handle->size, PAGE_SIZE),
			   round_up(handle->wakeup, PAGE_SIZE));
		room -= min(room, handle->head);
	}
	if (!room) {
		perf_aux_output_flag(handle, PERF_AUX_FLAG_TRUNCATED);
		perf_aux_output_end(handle, 0);
		return false;
	}
	ete->buffer->pages = virt_to_phys(ring->pages);
	ete->buffer->write = handle->head % ring->size;
	ete->buffer->limit = min(ete->buffer->write + room, ring->size);
	writel(1, &ete->buffer->enabled);
	return true;
}

/* Returns how much was written. A buffer that filled up has dropped what came after. */
static unsigned long collect(struct ete *ete)
{
	unsigned long end = READ_ONCE(ete->buffer->write);
	unsigned long size = end - ete->handle->head % ete->ring->size;

	if (end == ete->buffer->limit)
		perf_aux_output_flag(ete->handle, PERF_AUX_FLAG_COLLISION);
	if (ete->ring->overwrites)
		ete->handle->head += size;
	return size;
}

static enum hrtimer_restart poll_buffer(struct hrtimer *timer)
{
	struct ete *ete = container_of(timer, struct ete, poll);
	struct perf_event *event = ete->handle->event;

	if (READ_ONCE(ete->buffer->write) == ete->buffer->limit) {
		perf_aux_output_end(ete->handle, collect(ete));
		if (!perf_aux_output_begin(ete->handle, event) || !start_buffer(ete))
			return HRTIMER_NORESTART;
	}
	hrtimer_forward_now(timer, POLL_NS);
	return HRTIMER_RESTART;
}

static int sink_enable(struct coresight_device *sink, enum cs_mode mode, void *handle)
{
	struct ete *ete = ete_of(sink);

	if (mode != CS_MODE_PERF)
		return -EOPNOTSUPP;
	ete->handle = handle;
	ete->ring = ring_of(handle);
	if (!start_buffer(ete))
		return -ENOSPC;
	hrtimer_start(&ete->poll, POLL_NS, HRTIMER_MODE_REL_PINNED_HARD);
	return 0;
}

static unsigned long sink_update(struct coresight_device *sink, struct perf_output_handle *handle,
				 void *config)
{
	return collect(ete_of(sink));
}

static int sink_disable(struct coresight_device *sink)
{
	struct ete *ete = ete_of(sink);

	hrtimer_cancel(&ete->poll);
	writel(0, &ete->buffer->enabled);
	return 0;
}

static const struct coresight_ops source_ops = {
	.source_ops = &(const struct coresight_ops_source){.cpu_id = source_cpu,
							   .enable = source_enable,
							   .disable = source_disable},
};

static const struct coresight_ops sink_ops = {
	.sink_ops = &(const struct coresight_ops_sink){.enable = sink_enable,
						       .disable = sink_disable,
						       .alloc_buffer = sink_allocate,
						       .free_buffer = sink_free,
						       .update_buffer = sink_update},
};

static ssize_t show_register(struct device *device, struct device_attribute *attribute, char *text)
{
	uintptr_t index = (uintptr_t)container_of(attribute, struct dev_ext_attribute, attr)->var;

	return sysfs_emit(text, "0x%x\n", ete_of(to_coresight_device(device))->registers[index]);
}

#define REGISTER(name, index)                                                                      \
	&(&(struct dev_ext_attribute){__ATTR(name, 0444, show_register, NULL), (void *)index})     \
		 ->attr.attr

/* Its timestamps are those of the virtual timer. */
static DEVICE_STRING_ATTR_RO(ts_source, 0444, "1");

static const struct attribute_group *source_files[] = {
	&(struct attribute_group){
		.attrs = (struct attribute *[]){&dev_attr_ts_source.attr.attr, NULL}},
	&(struct attribute_group){.name = "trcidr",
				  .attrs =
					  (struct attribute *[]){REGISTER(trcidr0, TRCIDR0),
								 REGISTER(trcidr1, TRCIDR1),
								 REGISTER(trcidr2, TRCIDR2),
								 REGISTER(trcidr8, TRCIDR8), NULL}},
	&(struct attribute_group){
		.name = "mgmt",
		.attrs = (struct attribute *[]){REGISTER(trcauthstatus, TRCAUTHSTATUS),
						REGISTER(trcdevarch, TRCDEVARCH), NULL}},
	NULL,
};

static int register_source(struct device *device, int cpu)
{
	struct coresight_desc description = {
		.type = CORESIGHT_DEV_TYPE_SOURCE,
		.subtype.source_subtype = CORESIGHT_DEV_SUBTYPE_SOURCE_PROC,
		.ops = &source_ops,
		.pdata = coresight_get_platform_data(device),
		.dev = device,
		.groups = source_files,
		.name = devm_kasprintf(device, GFP_KERNEL, "ete%d", cpu),
	};
	struct coresight_device *source;

	if (IS_ERR(description.pdata) || !description.name)
		return -ENOMEM;
	source = coresight_register(&description);
	return IS_ERR(source) ? PTR_ERR(source) : etm_perf_symlink(source, true);
}

static int register_sink(struct device *device, int cpu)
{
	struct coresight_desc description = {
		.type = CORESIGHT_DEV_TYPE_SINK,
		.subtype.sink_subtype = CORESIGHT_DEV_SUBTYPE_SINK_PERCPU_SYSMEM,
		.ops = &sink_ops,
		.pdata = devm_kzalloc(device, sizeof(*description.pdata), GFP_KERNEL),
		.dev = device,
		.name = devm_kasprintf(device, GFP_KERNEL, "trbe%d", cpu),
	};
	struct coresight_device *sink;

	if (!description.pdata || !description.name)
		return -ENOMEM;
	sink = coresight_register(&description);
	if (!IS_ERR(sink))
		coresight_set_percpu_sink(cpu, sink);
	return PTR_ERR_OR_ZERO(sink);
}

static int probe(struct platform_device *platform)
{
	struct device *device = &platform->dev;
	struct ete *ete = devm_kzalloc(device, sizeof(*ete), GFP_KERNEL);

	if (!ete)
		return -ENOMEM;
	ete->cpu = coresight_get_cpu(device);
	if (ete->cpu < 0)
		return ete->cpu;
	ete->registers = board->units[ete->cpu];
	ete->buffer = &board->mailbox.buffers[ete->cpu];
	hrtimer_init(&ete->poll, CLOCK_MONOTONIC, HRTIMER_MODE_REL_PINNED_HARD);
	ete->poll.function = poll_buffer;
	dev_set_drvdata(device, ete);
	return register_source(device, ete->cpu) ?: register_sink(device, ete->cpu);
}

static struct platform_driver driver = {
	.probe = probe,
	.driver = {.name = "hwtrace-ete",
		   .of_match_table =
			   (const struct of_device_id[]){{.compatible = "hwtrace,ete"}, {}},
		   .suppress_bind_attrs = true},
};

static void tell_of_switch(void *data, bool preempts, struct task_struct *previous,
			   struct task_struct *next, unsigned state)
{
	board->mailbox.next_thread[smp_processor_id()] = next->pid;
}

static void watch_switches(struct tracepoint *tracepoint, void *status)
{
	if (!strcmp(tracepoint->name, "sched_switch"))
		*(int *)status = tracepoint_probe_register(tracepoint, tell_of_switch, NULL);
}

/* There is no way out: the module stays until the guest is switched off. */
static int __init start(void)
{
	int status = -ENOENT;

	board = memremap(BOARD_REGISTERS, sizeof(*board), MEMREMAP_WB);
	if (!board)
		return -ENOMEM;
	board->mailbox.vectors = read_sysreg(vbar_el1);
	for (int i = 0; i < 100; i++) {
		board->mailbox.count = read_sysreg(cntvct_el0);
		writel(read_sysreg(cntfrq_el0), &board->mailbox.frequency);
	}
	for_each_kernel_tracepoint(watch_switches, &status);
	return status ?: platform_driver_register(&driver);
}

module_init(start);
MODULE_DESCRIPTION("ETE and TRBE for hwtrace's test guest");
MODULE_LICENSE("Dual MIT/GPL");
