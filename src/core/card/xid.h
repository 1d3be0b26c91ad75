/* What an Xid means for the card that raised it, after NVIDIA's catalogue. */
#pragma once

#include "base/error.h"
#include "base/text.h"

enum xid_class {
    XID_HARMLESS, /* the card stays usable, though a program may have failed */
    XID_FATAL,    /* the card, or the slice that raised it, needs a reset or a restart of the host */
};

/* The admin's lists, which override the catalogue. */
struct xid_overrides {
    VEC(unsigned) fatal, ignored;
};

int xid_overrides_parse(const strings *fatal, const strings *ignored, struct xid_overrides *out,
                        struct error *err);
void xid_overrides_clear(struct xid_overrides *overrides);

/* Why an offer is closed after such an Xid, while the driver asks for no reset. */
#define UNKNOWN_XID "an unknown Xid"

/* Whether the catalogue has it. */
bool xid_is_known(unsigned xid);
/* One that the catalogue lacks is fatal. */
enum xid_class xid_classify(unsigned xid, const struct xid_overrides *overrides);
