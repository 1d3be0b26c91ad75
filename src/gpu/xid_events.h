/* Xids, the driver's reports of faults: a thread of the worker waits for them. */
#pragma once

#include "base/json.h"
#include "base/loop.h"
#include "gpu/nvml.h"

/* `xid` has "uuid", "xid" and "slice", and is the callee's. */
typedef void xid_fn(json_t *xid, void *context);

struct xid_events;

/* `report` runs on the loop. The thread lasts as long as the process. */
struct xid_events *xid_events_new(struct event_base *loop, xid_fn *report, void *context);
/* From any thread, once NVML is loaded. A card or a driver without such events is no failure. */
int xid_events_watch(struct xid_events *xids, nvml_device handle, const char *uuid, struct error *err);
