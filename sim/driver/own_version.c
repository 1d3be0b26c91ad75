#include "driver/own_version.h"

#include "driver/state.h"

#include <stdlib.h>

/* Not const, or the compiler would take the version to be empty. */
char version_stamp[sizeof VERSION_MARK + VERSION_SIZE] = VERSION_MARK;

const char *own_version(void)
{
    return version_stamp + sizeof VERSION_MARK - 1;
}

unsigned own_branch(void)
{
    return (unsigned)strtoul(own_version(), NULL, 10);
}
