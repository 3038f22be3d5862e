/*
 * What the OpenCSD peers share. Their arguments are UNIT[,UNIT]... TRACE [CODE]...
 *
 * UNIT is PROTOCOL/ID/REGISTER/... The trace has frames unless the id is 0.
 *	etm4, etm4-m and ete: TRCCONFIGR, TRCIDR0, TRCIDR1, TRCIDR2, TRCIDR8 and, for ete,
 *TRCDEVARCH etm3 and ptm: ETMCR, ETMCCER and ETMIDR CODE is FILE@ADDRESS[:OFFSET:SIZE].
 */
#pragma once

#include <opencsd/c_api/opencsd_c_api.h>

/* Gives each element of the trace to `take`. Ends the program if anything fails. */
void peer_decode(int argc, char **argv, FnTraceElemIn take, void *context);
