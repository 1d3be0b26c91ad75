#include "core/card/xid.h"

#include <limits.h>

/* NVIDIA's catalogue asks for a reset after Xid 109, a context switch timeout, but programs cause it too. If
 * the card does need one, the driver sets a recovery action, and that closes the card. */
static const struct {
    unsigned first, last;
    enum xid_class class;
} catalogue[] = {
    {8, 8, XID_APPLICATION},     {11, 11, XID_APPLICATION},   {13, 13, XID_APPLICATION},
    {25, 25, XID_APPLICATION},   {31, 32, XID_APPLICATION},   {37, 38, XID_HARMLESS},
    {39, 41, XID_APPLICATION},   {43, 45, XID_HARMLESS},      {60, 60, XID_APPLICATION},
    {63, 63, XID_HARMLESS},      {66, 67, XID_HARMLESS},      {68, 72, XID_APPLICATION},
    {75, 77, XID_APPLICATION},   {80, 80, XID_APPLICATION},   {82, 86, XID_APPLICATION},
    {88, 89, XID_APPLICATION},   {92, 93, XID_HARMLESS},      {94, 94, XID_APPLICATION},
    {96, 105, XID_APPLICATION},  {106, 107, XID_HARMLESS},    {109, 109, XID_APPLICATION},
    {121, 121, XID_HARMLESS},    {126, 135, XID_APPLICATION}, {137, 137, XID_HARMLESS},
    {139, 139, XID_APPLICATION}, {141, 141, XID_HARMLESS},    {152, 153, XID_HARMLESS},
    {157, 157, XID_HARMLESS},    {160, 161, XID_HARMLESS},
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

enum xid_class xid_classify(unsigned xid, const struct xid_overrides *overrides)
{
    VEC_FOREACH(fatal, &overrides->fatal)
        if (*fatal == xid)
            return XID_FATAL;
    VEC_FOREACH(ignored, &overrides->ignored)
        if (*ignored == xid)
            return XID_HARMLESS;
    for (size_t i = 0; i < COUNT_OF(catalogue); i++)
        if (catalogue[i].first <= xid && xid <= catalogue[i].last)
            return catalogue[i].class;
    return XID_FATAL;
}
