/* The annotations of HAMi and Volcano that none under gpucarve.io/ can stand for. They are kept in a pod's
 * request under their own keys. Admission translates the others: see core/admission/hami_annotations.h. */
#pragma once

#include "core/request/annotations.h"

/* Lists of substrings of a model's name, in any letter case and with no wildcards. */
#define KEY_USE_GPUTYPE RESOURCE_PREFIX "use-gputype"
#define KEY_NOUSE_GPUTYPE RESOURCE_PREFIX "nouse-gputype"
/* Only in a pod's request, with the value "volcano": the lists are read as Volcano reads them. */
#define KEY_GPUTYPE_RULE "gputype-rule"
/* In a pod's request its value is "mutex", which asks for cards that no one else uses. */
#define KEY_GPU_POLICY "hami.io/gpu-scheduler-policy"

/* Adds them to what request_annotations_read has filled in. */
int peer_annotations_read(json_t *annotations, struct request_annotations *out, struct error *err);

/* `given` is that of a struct request_annotations. This is what the scheduler makes of the CEL. */
bool gputype_allows(const json_t *given, const char *product);
/* The lists for a message, such as "A100, but not 40GB". NULL if there are none. */
char *gputype_describe(const json_t *given);
