#include "core/eviction/policy.h"

#include "core/api/reservation.h"
#include "core/cluster/trimmed_objects.h"

const char *const defragment_words[] = {"annotated", "all", "off", NULL};

enum defragment defragment_of_word(const char *word)
{
    for (enum defragment mode = 0; defragment_words[mode]; mode++)
        if (streq(word, defragment_words[mode]))
            return mode;
    return DEFRAGMENT_ANNOTATED;
}

char *eviction_policy_print(const struct eviction_policy *policy)
{
    json_auto_t *json =
        json_build("{s:b,s:s,s:i,s:b,s:I}", "preemption", policy->preemption, "defragment",
                   defragment_words[policy->defragment], "movesPerMinute", (int)policy->moves_per_minute,
                   "onFault", policy->on_fault, "timeoutSeconds", (json_int_t)policy->timeout_ms / 1000);

    return json_print(json);
}

bool eviction_policy_of_lease(const json_t *lease, struct eviction_policy *out)
{
    json_auto_t *json = annotation_object(object_annotation(lease, KEY_EVICTION_POLICY));

    *out = (struct eviction_policy){.preemption = json_true_at(json, "preemption"),
                                    .defragment = defragment_of_word(json_string_at(json, "defragment")),
                                    .moves_per_minute = (unsigned)json_integer_at(json, "movesPerMinute"),
                                    .on_fault = json_true_at(json, "onFault"),
                                    .timeout_ms =
                                        1000 * (int64_t)(uint32_t)json_integer_at(json, "timeoutSeconds")};
    return json;
}
