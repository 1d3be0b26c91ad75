#include "kube/version.h"

unsigned kube_minor_version(const json_t *version)
{
    const char *minor = json_string_at(version, "emulationMinor");

    if (!minor || !*minor)
        minor = json_string_at(version, "minor");
    return minor ? (unsigned)strtoul(minor, NULL, 10) : 0; /* "34", or "34+" on some clouds */
}
