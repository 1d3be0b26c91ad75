/* Writes the page /usage, which `gpucarve top` reads. view/top.h describes it. */
#pragma once

#include "node/metrics/reading.h"

char *usage_page(const struct reading *reading);
