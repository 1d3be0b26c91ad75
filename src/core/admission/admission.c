#include "core/admission/admission.h"

#include "core/admission/lint.h"
#include "core/admission/pod_edit.h"
#include "core/offer/card_config.h"
#include "core/request/resource_names.h"

enum role {
    ROLE_ORDINARY,
    ROLE_SIDECAR,
    ROLE_INIT, /* it ends before the next container starts */
};

/* A container that asks for something. */
struct candidate {
    json_t *container;
    enum role role;
    struct asker asker;
    const struct candidate *owner; /* of the claim that it uses */
};

typedef VEC(struct candidate) candidates;

static void candidates_clear(candidates *list)
{
    VEC_FOREACH(candidate, list)
        asker_clear(&candidate->asker);
    VEC_FREE(list);
}

void admission_clear(struct admission *admission)
{
    json_decref(TAKE(admission->pod));
    json_decref(TAKE(admission->needs));
    record_clear(&admission->record);
    strings_clear(&admission->warnings);
}

/* Takes an earlier rewriting out of the pod. `recalled` gets the limits of each container that still named
 * its claim. */
static int undo(json_t *pod, json_t *containers, json_t *recalled, struct error *err)
{
    const char *text = record_text(pod);
    CLEANUP(record_clear) struct record record = {0};

    if (text && record_parse(text, &record, err) < 0)
        return error_mend(err, "create the pod from its original manifest");
    JSON_FOREACH(container, containers) {
        const struct asker *asker = record_container(&record, json_string_at(container, "name"));

        if (asker && container_detach(container, asker))
            json_object_set(recalled, asker->container, asker->limits);
    }
    VEC_FOREACH(asker, &record.askers)
        pod_drop_claim(pod, asker->claim);
    pod_set_metadata(pod, "annotations", KEY_RECORD, NULL);
    pod_set_metadata(pod, "labels", KEY_MEMBER_OF, NULL);
    return 0;
}

/* The container's limits that are gpucarve's to serve, or NULL if it has none. Limits that were written into
 * a copy of a rewritten pod replace the recalled ones. */
static json_t *own_limits(json_t *container, const strings *leave, const struct wishes *wishes,
                          json_t *recalled)
{
    json_t *limits = json_at(container, "resources.limits"), *value;
    json_auto_t *own = json_object();
    bool sized = false, written = false;
    const char *name;

    json_object_foreach(limits, name, value) {
        if (resource_kind(name) == RESOURCE_FOREIGN || strings_contain(leave, name))
            continue;
        json_object_set(own, name, value);
        written |= !amount_is_zero(json_string_value(value));
        sized |= resource_kind(name) == RESOURCE_SIZE && !amount_is_zero(json_string_value(value));
    }
    /* Only a claim can honour a size or a wish, so their count goes with them even if its name is left. */
    if ((sized || wishes->given) && (value = json_object_get(limits, RESOURCE_GPU))) {
        json_object_set(own, RESOURCE_GPU, value);
        written |= !amount_is_zero(json_string_value(value));
    }
    if (recalled && !written)
        json_object_update_missing(own, recalled);
    return recalled || json_object_size(own) ? json_incref(own) : NULL;
}

static enum role init_role(const json_t *container)
{
    return streq(json_string_at(container, "restartPolicy"), "Always") ? ROLE_SIDECAR : ROLE_INIT;
}

/* Takes over `limits`. */
static int consider(json_t *container, enum role role, json_t *limits, struct admission *admission,
                    candidates *found, struct error *err)
{
    CLEANUP(asker_clear)
    struct asker asker = {.container = xstrdup(json_string_at(container, "name")), .limits = limits};

    if (demand_read(limits, &admission->record.wishes, &asker.demand, &admission->warnings, err) < 0)
        return -1;
    container_drop_limits(container, limits);
    if (!asker.demand.wanted.count)
        return 0;
    if (found->count == RECORD_MOST_ASKERS)
        return error_set(err, "at most %d containers of a pod can ask for GPUs", RECORD_MOST_ASKERS);

    VEC_PUSH(found, (struct candidate){.container = container, .role = role, .asker = TAKE(asker)});
    return 0;
}

static int find_candidates(struct admission *admission, const strings *leave, candidates *found,
                           struct error *err)
{
    json_auto_t *containers = pod_containers(admission->pod), *recalled = json_object();
    size_t ordinary = json_array_size(json_at(admission->pod, "spec.containers"));
    const struct wishes *wishes = &admission->record.wishes;
    bool any_limits = false;

    if (undo(admission->pod, containers, recalled, err) < 0)
        return -1;
    for (size_t i = 0; i < json_array_size(containers); i++) {
        json_t *container = json_array_get(containers, i);
        const char *name = json_string_at(container, "name");

        if (!name)
            return error_set(err, "a container has no name");
        if (lint_resources(container, leave, &admission->warnings, err) < 0)
            return error_wrap(err, "container \"%.63s\"", name);

        json_t *limits = own_limits(container, leave, wishes, json_object_get(recalled, name));
        any_limits |= limits != NULL;
        if (limits && consider(container, i < ordinary ? ROLE_ORDINARY : init_role(container), limits,
                               admission, found, err) < 0)
            return error_wrap(err, "container \"%.63s\"", name);
    }
    if (any_limits || !ordinary || !wishes->given)
        return 0;

    /* A fraction or a group is a request by itself, and the first container's. */
    if (wishes->fraction_ppm || wishes->group)
        return consider(json_array_get(containers, 0), ROLE_ORDINARY, json_object(), admission, found, err);
    strings_add(&admission->warnings, "the annotations under " KEY_PREFIX
                                      " have no effect without a limit such as \"" RESOURCE_GPU ": 1\"");
    return 0;
}

/* A sidecar lends nothing, since it runs beside init containers. Of two equal ones, the first lends. */
static bool may_borrow(const struct candidate *borrower, const struct candidate *lender)
{
    const struct demand *needed = &borrower->asker.demand, *held = &lender->asker.demand;

    return borrower->role == ROLE_INIT && lender->role != ROLE_SIDECAR && demand_covers(held, needed) &&
           (lender < borrower || !demand_covers(needed, held));
}

/* The candidate that owns the claim which this one uses: itself, or the end of a chain of lenders. */
static struct candidate *claim_owner(struct candidate *candidate, const candidates *all)
{
    VEC_FOREACH(lender, all)
        if (may_borrow(candidate, lender))
            return claim_owner(lender, all);
    return candidate;
}

static void name_claim(struct candidate *owner, struct admission *admission)
{
    const char *group = admission->record.wishes.group;
    size_t number = admission->record.askers.count;

    if (owner->role == ROLE_INIT && !group && number)
        strings_add(&admission->warnings,
                    "no container covers init container \"%s\", so the pod holds a GPU "
                    "for it to the end",
                    owner->asker.container);
    owner->asker.claim = group ? xstrdup(CLAIM_PREFIX "group") : xasprintf(CLAIM_PREFIX "%zu", number);
}

static void enrol(struct candidate *candidate, struct record *record)
{
    container_attach(candidate->container, &candidate->asker);
    VEC_PUSH(&record->askers, TAKE(candidate->asker));
}

/* Gives each candidate the name of a claim and moves it to the record, owners before borrowers. Returns how
 * many owners there are. */
static size_t assign_claims(candidates *found, struct admission *admission)
{
    VEC_FOREACH(candidate, found)
        candidate->owner = claim_owner(candidate, found);
    VEC_FOREACH(candidate, found) {
        if (candidate->owner != candidate)
            continue;
        name_claim(candidate, admission);
        VEC_FOREACH(borrower, found)
            if (borrower->owner == candidate && borrower != candidate)
                borrower->asker.claim = xstrdup(candidate->asker.claim);
        enrol(candidate, &admission->record);
    }

    size_t owners = admission->record.askers.count;

    VEC_FOREACH(candidate, found)
        if (candidate->owner != candidate)
            enrol(candidate, &admission->record);
    return owners;
}

static int add_claim(const struct asker *owner, struct claim_options options, struct admission *admission,
                     struct error *err)
{
    json_auto_t *need = need_make(&admission->record, owner, options);
    const char *name = json_string_at(need, "metadata.name");
    const json_t *earlier = json_object_get(admission->needs, name);

    if (earlier && !streq(need_terms(earlier), need_terms(need))) {
        error_format(err, 0, "containers ask for %s and for %s, and group \"%s\" is one piece",
                     need_terms(earlier), need_terms(need), admission->record.wishes.group);
        return error_mend(err, "give them the same resource name");
    }
    json_object_set(admission->needs, name, need);
    pod_add_claim(admission->pod, need_reference(need, owner->claim));
    return 0;
}

static int compare_owners(const void *left, const void *right)
{
    const struct asker *a = *(const struct asker *const *)left, *b = *(const struct asker *const *)right;
    int order = request_compare(a->demand.wanted.items, b->demand.wanted.items);

    return order ? order : COMPARE(a, b);
}

/* The scheduler serves claims in the pod's order. Small pieces first would break up the cards that large ones
 * need, and it would try every other way to place them before it found out. */
static int add_claims(size_t owner_count, struct claim_options options, struct admission *admission,
                      struct error *err)
{
    VEC(const struct asker *) owners = {0};
    int result = 0;

    for (size_t i = 0; i < owner_count; i++)
        VEC_PUSH(&owners, &admission->record.askers.items[i]);
    VEC_SORT(&owners, compare_owners);
    for (size_t i = 0; i < owners.count && result == 0; i++)
        result = add_claim(owners.items[i], options, admission, err);
    VEC_FREE(&owners);
    return result;
}

int admission_decide(json_t *pod, const struct admission_options *options, struct admission *out,
                     struct error *err)
{
    CLEANUP(candidates_clear) candidates found = {0};

    *out = (struct admission){.pod = json_deep_copy(pod), .needs = json_object()};
    if (lint_metadata(pod, &out->warnings, err) < 0 ||
        wishes_read(json_at(pod, "metadata.annotations"), &out->record.wishes, err) < 0 ||
        find_candidates(out, options->leave, &found, err) < 0 ||
        add_claims(assign_claims(&found, out), options->claims, out, err) < 0)
        return -1;
    pod_set_metadata(out->pod, "labels", KEY_MANAGED, found.count ? "true" : NULL);
    if (!found.count)
        return 0;

    CLEANUP_FREE char *record = record_print(&out->record);
    pod_set_metadata(out->pod, "annotations", KEY_RECORD, record);
    pod_set_metadata(out->pod, "labels", KEY_MEMBER_OF, out->record.wishes.group);
    if (pod_route_through_scheduler(out->pod))
        strings_add(&out->warnings,
                    "nodeName becomes a node affinity, since only the scheduler hands out GPUs");
    return 0;
}

int admission_decide_workload(json_t *workload, const struct admission_options *options,
                              struct admission *out, struct error *err)
{
    json_t *template = json_at(workload, "spec.jobTemplate.spec.template");

    if (!template)
        template = json_at(workload, "spec.template");
    if (lint_workload(workload, template, err) < 0)
        return -1;
    return admission_decide(template, options, out, err);
}

json_t *admission_reapply(const json_t *pod, const json_t *old_pod)
{
    json_t *updated = json_deep_copy(pod), *value;
    json_auto_t *containers = pod_containers(updated);
    CLEANUP(record_clear) struct record record = {0};
    const char *name;
    ERROR(ignored);

    if (record_parse(record_text(old_pod), &record, &ignored) < 0)
        return updated;
    JSON_FOREACH(container, containers) {
        const struct asker *asker = record_container(&record, json_string_at(container, "name"));
        json_auto_t *same = json_object();

        json_object_foreach(asker ? asker->limits : NULL, name, value) {
            const json_t *limit = json_object_get(json_at(container, "resources.limits"), name);

            if (amounts_equal(json_string_value(limit), json_string_value(value)))
                json_object_set(same, name, value);
        }
        container_drop_limits(container, same);
    }
    return updated;
}
