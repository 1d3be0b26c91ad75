#include "core/card/xid.h"

#include <limits.h>

#define CATALOGUE_LAST 161

/* The Xids for which NVIDIA's catalogue says to do nothing, or to restart the program.
 *
 * The catalogue asks for a reset after Xid 109, a context switch timeout, but programs cause it too. If
 * the card does need one, the driver sets a recovery action, and that closes the card. */
static const struct {
    unsigned first, last;
} harmless[] = {
    {8, 8},     {11, 11},   {13, 13},   {25, 25},   {31, 32},   {37, 41},   {43, 45},
    {60, 60},   {63, 63},   {66, 72},   {75, 77},   {80, 80},   {82, 86},   {88, 89},
    {92, 94},   {96, 107},  {109, 109}, {121, 121}, {126, 135}, {137, 137}, {139, 139},
    {141, 141}, {152, 153}, {157, 157}, {160, 161},
};

int xid_overrides_parse(const strings *fatal, const strings *ignored, struct xid_overrides *out,
                        struct error *err)
{
    CLEANUP(xid_overrides_clear) struct xid_overrides overrides = {0};
    uint64_t xid;

    VEC_FOREACH(text, fatal) {
        if (!parse_unsigned(*text, UINT_MAX, &xid))
            return error_set(err, "\"%s\" is not the number of an Xid", *text);
        if (strings_contain(ignored, *text))
            return error_set(err, "Xid %s cannot be both fatal and ignored", *text);
        VEC_PUSH(&overrides.fatal, (unsigned)xid);
    }
    VEC_FOREACH(text, ignored) {
        if (!parse_unsigned(*text, UINT_MAX, &xid))
            return error_set(err, "\"%s\" is not the number of an Xid", *text);
        VEC_PUSH(&overrides.ignored, (unsigned)xid);
    }
    *out = TAKE(overrides);
    return 0;
}

void xid_overrides_clear(struct xid_overrides *overrides)
{
    VEC_FREE(&overrides->fatal);
    VEC_FREE(&overrides->ignored);
}

bool xid_is_known(unsigned xid)
{
    return xid <= CATALOGUE_LAST;
}

enum xid_class xid_classify(unsigned xid, const struct xid_overrides *overrides)
{
    VEC_FOREACH(fatal, &overrides->fatal)
        if (*fatal == xid)
            return XID_FATAL;
    VEC_FOREACH(ignored, &overrides->ignored)
        if (*ignored == xid)
            return XID_HARMLESS;
    for (size_t i = 0; i < COUNT_OF(harmless); i++)
        if (harmless[i].first <= xid && xid <= harmless[i].last)
            return XID_HARMLESS;
    return XID_FATAL;
}
