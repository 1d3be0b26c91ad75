#include "core/admission/container_limits.h"

#include "core/admission/authorship.h"
#include "core/admission/pod_edit.h"
#include "core/request/resource_names.h"

static bool is_zero(const json_t *amount)
{
    return amount_is_zero(json_string_value(amount));
}

static bool is_served(const char *name, const strings *leave)
{
    return resource_kind(name) != RESOURCE_FOREIGN && !strings_contain(leave, name);
}

/* A rewritten container has no GPU limit above zero. These are the ones that it has gained since. */
static json_t *gained_limits(json_t *container, const struct container_entry *entry, const strings *leave)
{
    json_t *gained = json_object(), *amount;
    const char *name;

    json_object_foreach(json_at(container, "resources.limits"), name, amount)
        if ((is_served(name, leave) || json_object_get(entry->limits, name)) && !is_zero(amount))
            json_object_set(gained, name, amount);
    return gained;
}

static bool author_wrote_any(const json_t *pod, const json_t *container, json_t *limits)
{
    const char *name;
    json_t *amount;

    json_object_foreach(limits, name, amount)
        if (author_wrote_limit(pod, container, name))
            return true;
    return false;
}

/* Another tool's spelling is translated anew, since a later webhook may have given the pod to that tool's
 * scheduler. The author of a copy may have written other amounts. */
static void restore_written(const json_t *pod, json_t *container, json_t *written)
{
    bool is_copy = author_wrote_annotation(pod, KEY_REQUEST);
    json_t *resources = json_ensure(container, "resources", json_object());
    const char *name;
    json_t *amount;

    json_object_foreach(written, name, amount) {
        if (is_copy && json_object_get(json_at(resources, "limits"), name))
            continue;
        json_object_set(json_ensure(resources, "limits", json_object()), name, amount);
        json_object_set(json_at(resources, "requests"), name, amount);
    }
}

static void undo_container(const json_t *pod, json_t *container, const struct container_entry *entry,
                           const strings *leave, json_t *recalled, strings *warnings)
{
    json_auto_t *gained = gained_limits(container, entry, leave);
    bool had_claim = container_detach(container, entry);
    const char *name;
    json_t *amount;

    /* The author of a copy may take the claim away, or write new limits. */
    if (author_wrote_annotation(pod, KEY_REQUEST) && (!had_claim || author_wrote_any(pod, container, gained)))
        return;
    json_object_foreach(gained, name, amount)
        if (!amounts_equal(json_string_value(amount),
                           json_string_value(json_object_get(entry->limits, name))))
            strings_add(
                warnings,
                "container \"%.63s\" keeps its own GPU request; \"%s: %s\" was added later, and is ignored",
                entry->container, name, json_is_string(amount) ? json_string_value(amount) : "");
    container_drop_limits(container, gained);
    if (entry->written)
        restore_written(pod, container, entry->written);
    else
        json_object_set(recalled, entry->container, entry->limits);
}

int undo_rewrite(json_t *pod, const strings *leave, json_t *recalled, strings *warnings, struct error *err)
{
    const char *text = pod_request_text(pod);
    CLEANUP(pod_request_clear) struct pod_request earlier = {0};
    json_auto_t *containers = pod_containers(pod);

    if (text && pod_request_parse(text, &earlier, err) < 0)
        return error_hint(err, "create the pod from its original manifest");
    JSON_FOREACH(container, containers) {
        const struct container_entry *entry =
            pod_request_container(&earlier, json_string_at(container, "name"));

        if (entry)
            undo_container(pod, container, entry, leave, recalled, warnings);
    }
    VEC_FOREACH(entry, &earlier.containers)
        pod_drop_claim(pod, entry->claim);
    pod_set_metadata(pod, "annotations", KEY_REQUEST, NULL);
    pod_set_metadata(pod, "labels", KEY_MEMBER_OF, NULL);
    /* So that the next pass does not take this pod for a copy again. */
    author_forget_annotation(pod, KEY_REQUEST);
    return 0;
}

bool author_wrote_gpu_limits(const json_t *pod, const json_t *recalled)
{
    json_auto_t *containers = pod_containers(pod);
    const char *name;
    json_t *amount;

    JSON_FOREACH(container, containers)
        json_object_foreach(json_at(container, "resources.limits"), name, amount)
            if (resource_kind(name) != RESOURCE_FOREIGN && !is_zero(amount) &&
                author_wrote_limit(pod, container, name))
                return true;
    return json_object_size(recalled);
}

/* What the author asked for. That decides which of the container's other limits, the defaults, apply. */
enum authored {
    AUTHORED_NOTHING,
    AUTHORED_COUNT, /* only counts of cards */
    AUTHORED_PIECE, /* a size, a name that has a size of its own, a fraction or a group */
};

static enum authored authored_request(const json_t *pod, const json_t *container, json_t *limits,
                                      const struct request_annotations *annotations)
{
    enum authored authored = AUTHORED_NOTHING;
    const char *name;
    json_t *amount;

    if (annotations->fraction_ppm || annotations->group)
        return AUTHORED_PIECE;
    json_object_foreach(limits, name, amount) {
        if (is_zero(amount) || !author_wrote_limit(pod, container, name))
            continue;
        if (resource_kind(name) != RESOURCE_CARDS)
            return AUTHORED_PIECE;
        authored = AUTHORED_COUNT;
    }
    return authored;
}

/* Whether a count of 0 cards, with no other count beside it, switches sizes off. */
static bool sizes_are_off(json_t *limits)
{
    bool zero_cards = false;
    const char *name;
    json_t *amount;

    json_object_foreach(limits, name, amount) {
        if (!is_zero(amount) && resource_kind(name) != RESOURCE_SIZE)
            return false;
        zero_cards |= resource_kind(name) == RESOURCE_CARDS;
    }
    return zero_cards;
}

static bool default_applies(enum resource_kind kind, enum authored authored, bool sizes_off)
{
    if (authored == AUTHORED_PIECE)
        return false;
    if (kind == RESOURCE_SIZED_PIECES)
        return authored == AUTHORED_NOTHING;
    return kind != RESOURCE_SIZE || !sizes_off;
}

/* Takes out of `limits` the defaults that would change or contradict what the author asked for. A LimitRange
 * with only a `max` has that as its default too. The container keeps a 0 in place of each, which satisfies
 * that maximum and is not filled in again. */
static void drop_defaults(const json_t *pod, json_t *container, json_t *limits,
                          const struct request_annotations *annotations)
{
    enum authored authored = authored_request(pod, container, limits, annotations);
    bool sizes_off = sizes_are_off(limits);
    const char *name;
    json_t *amount;
    void *next;

    json_object_foreach_safe(limits, next, name, amount) {
        if (author_wrote_limit(pod, container, name) ||
            (!is_zero(amount) && default_applies(resource_kind(name), authored, sizes_off)))
            continue;
        if (!is_zero(amount))
            container_set_limit(container, name, json_string("0"));
        json_object_del(limits, name);
    }
}

json_t *container_gpu_limits(const json_t *pod, json_t *container, const strings *leave,
                             const struct request_annotations *annotations, json_t *recalled)
{
    json_t *limits = json_at(container, "resources.limits"), *amount;
    json_auto_t *own = json_object();
    bool sized = false;
    const char *name;

    if (recalled)
        return json_incref(recalled);
    json_object_foreach(limits, name, amount)
        if (is_served(name, leave)) {
            json_object_set(own, name, amount);
            sized |= resource_kind(name) == RESOURCE_SIZE && !is_zero(amount);
        }
    /* Only a claim can honour a size or an annotation. So the count beside one is rewritten too, even if
     * its name is in `leave`. */
    if ((sized || annotations->given) && (amount = json_object_get(limits, RESOURCE_GPU)))
        json_object_set(own, RESOURCE_GPU, amount);
    drop_defaults(pod, container, own, annotations);
    return json_object_size(own) ? json_incref(own) : NULL;
}
