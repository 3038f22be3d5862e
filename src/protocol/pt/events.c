#include "protocol/pt/walker.h"

static void take_event(struct pt_walker *walker, enum event_kind kind, uint64_t payload,
		       bool has_fup)
{
	pt_add_event(walker, kind, payload);
	if (has_fup)
		walker->events.claim_fup = true;
	else
		pt_report_events(walker, pt_ip(walker), 0);
}

static void take_control_flow_event(struct pt_walker *walker, const struct pt_packet *packet)
{
	uint64_t payload = packet->detail | packet->payload << 8;

	/* Without a FUP of its own, it belongs to the asynchronous branch that comes next. */
	if (!packet->has_fup && walker->enabled)
		pt_add_event(walker, EVENT_CONTROL_FLOW, payload);
	else
		take_event(walker, EVENT_CONTROL_FLOW, payload, packet->has_fup);
}

static void take_event_detail(struct pt_events *events, const struct pt_packet *packet)
{
	if (events->detail_count == PT_MAX_EVENT_DETAILS)
		return;
	events->details[events->detail_count].type = packet->detail;
	events->details[events->detail_count++].value = packet->payload;
}

void pt_take_event_packet(struct pt_walker *walker, const struct pt_packet *packet)
{
	switch (packet->type) {
	case PT_PTW:
		take_event(walker, EVENT_PTWRITE, packet->payload, packet->has_fup);
		break;
	case PT_MWAIT:
		/* It and its PWRE share the FUP of the EXSTOP that follows. */
		take_event(walker, EVENT_MWAIT, packet->payload, true);
		break;
	case PT_PWRE:
		take_event(walker, EVENT_PWRE, packet->payload, pt_has_event(walker, EVENT_MWAIT));
		break;
	case PT_EXSTOP:
		take_event(walker, EVENT_EXSTOP, 0, packet->has_fup);
		break;
	case PT_PWRX:
		take_event(walker, EVENT_PWRX, packet->payload, false);
		break;
	case PT_BBP:
	case PT_BIP:
		pt_pebs_take(&walker->pebs, packet, walker->in_pebs_record);
		break;
	case PT_BEP:
		pt_pebs_take(&walker->pebs, packet, walker->in_pebs_record);
		take_event(walker, EVENT_OTHER, 0, packet->has_fup);
		break;
	case PT_TRIG:
		take_event(walker, EVENT_NONE, 0, packet->has_fup);
		break;
	case PT_CFE:
		take_control_flow_event(walker, packet);
		break;
	case PT_EVD:
		take_event_detail(&walker->events, packet);
		break;
	default:
		break;
	}
}
