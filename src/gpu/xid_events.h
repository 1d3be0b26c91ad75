/* Xids, the driver's reports of faults: a thread of the worker waits for them. */
#pragma once

#include "base/json.h"
#include "base/loop.h"
#include "gpu/nvml.h"

/* `xid` has "uuid", "xid" and "slice", and is the callee's. */
typedef void xid_fn(json_t *xid, void *context);

struct xids;

/* `report` runs on the loop. Like a lane, this lasts as long as the process. */
struct xids *xids_new(struct event_base *loop, xid_fn *report, void *context);
/* From any thread, once NVML is loaded. A card or a driver without such events is no failure. */
int xids_watch(struct xids *xids, nvml_device handle, const char *uuid, struct error *err);
