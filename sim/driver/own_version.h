/* The driver version of this library or program. The installer writes it into each copy, after the mark. */
#pragma once

#define VERSION_MARK "gpucarve-sim driver version: "

const char *own_version(void);
/* Its first number. */
unsigned own_branch(void);
