#include "core/admission/admission.h"

#include "core/admission/authorship.h"
#include "core/admission/container_limits.h"
#include "core/admission/limit_range.h"
#include "core/admission/lint.h"
#include "core/admission/peer_request.h"
#include "core/admission/pod_edit.h"
#include "core/api/pod.h"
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
    struct container_entry entry;
    const struct candidate *owner; /* of the claim that it uses */
};

typedef VEC(struct candidate) candidates;

static void candidates_clear(candidates *list)
{
    VEC_FOREACH(candidate, list)
        container_entry_clear(&candidate->entry);
    VEC_FREE(list);
}

void admission_clear(struct admission *admission)
{
    json_decref(TAKE(admission->pod));
    json_decref(TAKE(admission->templates));
    pod_request_clear(&admission->pod_request);
    strings_clear(&admission->warnings);
}

/* Takes over `limits` and `written`. */
static int add_candidate(json_t *container, enum role role, json_t *limits, json_t *written,
                         struct admission *admission, candidates *found, struct error *err)
{
    CLEANUP(container_entry_clear)
    struct container_entry entry = {
        .container = xstrdup(json_string_at(container, "name")), .limits = limits, .written = written};

    if (container_request_read(limits, &admission->pod_request.annotations, &entry.asked,
                               &admission->warnings, err) < 0)
        return -1;
    if (!written)
        container_drop_limits(container, limits);
    if (!entry.asked.wanted.count)
        return 0;
    if (found->count == POD_REQUEST_CONTAINERS_MAX)
        return error_set(err, "at most %d containers of a pod can ask for GPUs", POD_REQUEST_CONTAINERS_MAX);

    VEC_PUSH(found, (struct candidate){.container = container, .role = role, .entry = TAKE(entry)});
    return 0;
}

/* Not a sidecar that another webhook has put in front. */
static json_t *first_container_of_author(const json_t *pod)
{
    JSON_FOREACH(container, json_at(pod, "spec.containers"))
        if (author_wrote_container(pod, container))
            return container;
    return json_array_get(json_at(pod, "spec.containers"), 0);
}

/* Another tool's spelling is a piece, so no default applies beside it. A limit that the author wrote there is
 * refused. */
static int check_no_limits(const json_t *pod, json_t *container, const strings *leave, json_t *recalled,
                           struct error *err)
{
    json_auto_t *given = json_object();
    const struct request_annotations piece = {.given = given, .fraction_ppm = WHOLE_PPM};
    json_auto_t *limits = container_gpu_limits(pod, container, leave, &piece, recalled);
    const char *name;
    json_t *amount;

    json_object_foreach(limits, name, amount)
        if (!amount_is_zero(json_string_value(amount))) {
            error_format(err, 0, "the limit %s cannot stand beside Volcano's limits", name);
            return error_hint(err, "keep one of them");
        }
    return 0;
}

/* Returns 1 if the container has GPU limits, even if they ask for nothing. */
static int read_container(json_t *container, enum role role, const strings *leave, json_t *recalled,
                          struct peer_request *peers, struct admission *admission, candidates *found,
                          struct error *err)
{
    json_auto_t *limits = NULL, *written = NULL;

    if (lint_resources(container, leave, &admission->warnings, err) < 0 ||
        peer_request_take(peers, container, &limits, &written, &admission->warnings, err) < 0)
        return -1;
    if (!limits && !peers->kai_key)
        limits = container_gpu_limits(admission->pod, container, leave, &admission->pod_request.annotations,
                                      recalled);
    else if (check_no_limits(admission->pod, container, leave, recalled, err) < 0)
        return -1;
    if (!limits)
        return 0;
    return add_candidate(container, role, TAKE(limits), TAKE(written), admission, found, err) < 0 ? -1 : 1;
}

static int read_containers(struct admission *admission, const strings *leave, const json_t *earlier_limits,
                           struct peer_request *peers, candidates *found, struct error *err)
{
    json_t *pod = admission->pod;
    json_auto_t *containers = pod_containers(pod);
    size_t ordinary = json_array_size(json_at(pod, "spec.containers"));
    const struct request_annotations *annotations = &admission->pod_request.annotations;
    bool any_limits = false;

    for (size_t i = 0; i < json_array_size(containers); i++) {
        json_t *container = json_array_get(containers, i);
        const char *name = json_string_at(container, "name");
        enum role role = i < ordinary                      ? ROLE_ORDINARY
                         : container_is_sidecar(container) ? ROLE_SIDECAR
                                                           : ROLE_INIT;

        if (!name)
            return error_set(err, "a container has no name");

        int result = read_container(container, role, leave, json_object_get(earlier_limits, name), peers,
                                    admission, found, err);

        if (result < 0)
            return error_wrap(err, "container \"%.63s\"", name);
        any_limits |= result;
    }
    if (any_limits || !ordinary || !annotations->given)
        return 0;

    /* With no GPU limit anywhere, a fraction or a group annotation is a request of the first container. */
    if (annotations->fraction_ppm || annotations->group)
        return add_candidate(first_container_of_author(pod), ROLE_ORDINARY, json_object(), NULL, admission,
                             found, err);
    strings_add(&admission->warnings, "the annotations under " KEY_PREFIX
                                      " have no effect without a limit such as \"" RESOURCE_GPU ": 1\"");
    return 0;
}

static enum share_fit share_fit_of(const candidates *found, bool has_fraction)
{
    bool any_parts = false, only_single_parts = true;

    VEC_FOREACH(candidate, found)
        VEC_FOREACH(request, &candidate->entry.asked.wanted) {
            const struct size *size = &request->size;
            bool is_part = has_fraction || (size_is_set(size) && size->of[MEASURE_FRACTION] < WHOLE_PPM &&
                                            size->of[MEASURE_COMPUTE] < 100);

            any_parts |= is_part;
            only_single_parts &= is_part && request->count == 1 && candidate->entry.asked.wanted.count == 1;
        }
    return only_single_parts ? SHARES_SUIT : any_parts ? SHARES_UNFIT : SHARES_NOT_NEEDED;
}

/* Other tools' annotations count only in a pod that gpucarve serves, and their meaning depends on what it
 * asks for. So its requests are read a second time. */
static int apply_peer_annotations(const struct peer_request *peers, struct admission *admission,
                                  candidates *found, struct error *err)
{
    struct request_annotations *annotations = &admission->pod_request.annotations;
    json_auto_t *before = json_incref(annotations->given);
    CLEANUP(strings_clear) strings repeated = {0};

    if (peer_request_annotate(peers, admission->pod, share_fit_of(found, peers->kai.fraction), annotations,
                              &admission->warnings, err) < 0)
        return -1;
    if (!annotations->given || json_equal(before, annotations->given))
        return 0;
    VEC_FOREACH(candidate, found) {
        struct container_entry *entry = &candidate->entry;

        container_request_clear(&entry->asked);
        if (container_request_read(entry->limits, annotations, &entry->asked, &repeated, err) < 0)
            return error_wrap(err, "container \"%.63s\"", entry->container);
    }
    return 0;
}

static int find_candidates(struct admission *admission, const strings *leave,
                           const struct peer_settings *settings, candidates *found, struct error *err)
{
    json_t *pod = admission->pod;
    json_auto_t *earlier_limits = json_object();
    CLEANUP(peer_request_clear) struct peer_request peers = {0};
    const struct request_annotations *annotations = &admission->pod_request.annotations;
    strings *warnings = &admission->warnings;

    if (undo_rewrite(pod, leave, earlier_limits, warnings, err) < 0)
        return -1;
    peer_request_open(pod, leave, settings, &peers, warnings);
    if (peers.kai_key &&
        (annotations->fraction_ppm || annotations->group || author_wrote_gpu_limits(pod, earlier_limits)))
        strings_add(warnings,
                    "KAI's annotation %.100s is ignored, since the pod also asks for a GPU by a limit or an "
                    "annotation under " KEY_PREFIX,
                    TAKE(peers.kai_key));
    if ((peers.kai_key &&
         kai_request_read(pod, first_container_of_author(pod), &peers.kai, warnings, err) < 0) ||
        read_containers(admission, leave, earlier_limits, &peers, found, err) < 0)
        return -1;
    peer_drop_priority(pod, found->count, leave, warnings);
    return found->count ? apply_peer_annotations(&peers, admission, found, err) : 0;
}

/* An init container may use the claim of another container. Not that of a sidecar, which runs at the same
 * time. Of two equal init containers, the first owns the claim. */
static bool may_borrow(const struct candidate *borrower, const struct candidate *lender)
{
    const struct container_request *needed = &borrower->entry.asked, *held = &lender->entry.asked;

    return borrower->role == ROLE_INIT && lender->role != ROLE_SIDECAR &&
           container_request_covers(held, needed) &&
           (lender < borrower || !container_request_covers(needed, held));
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
    const char *group = admission->pod_request.annotations.group;
    size_t number = admission->pod_request.containers.count;

    if (owner->role == ROLE_INIT && !group && number)
        strings_add(&admission->warnings,
                    "no container covers init container \"%s\", so the pod holds a GPU "
                    "for it to the end",
                    owner->entry.container);
    owner->entry.claim = group ? xstrdup(CLAIM_PREFIX "group") : xasprintf(CLAIM_PREFIX "%zu", number);
}

static void attach_claim(struct candidate *candidate, struct pod_request *pod_request)
{
    container_attach(candidate->container, &candidate->entry);
    VEC_PUSH(&pod_request->containers, TAKE(candidate->entry));
}

/* Gives each candidate the name of a claim, and moves it to the pod's request, owners before borrowers.
 * Returns how many owners there are. */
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
                borrower->entry.claim = xstrdup(candidate->entry.claim);
        attach_claim(candidate, &admission->pod_request);
    }

    size_t owners = admission->pod_request.containers.count;

    VEC_FOREACH(candidate, found)
        if (candidate->owner != candidate)
            attach_claim(candidate, &admission->pod_request);
    return owners;
}

static int add_claim(const struct container_entry *owner, const struct admission_options *options,
                     struct admission *admission, struct error *err)
{
    if (admission->has_own_claims) {
        pod_add_claim(admission->pod, own_claim_reference(options->pod_id, owner->claim));
        return 0;
    }

    json_auto_t *template = claim_template_make(&admission->pod_request, owner, options->claims);
    const char *name = json_string_at(template, "metadata.name");
    const json_t *earlier = json_object_get(admission->templates, name);

    if (earlier && !streq(claim_template_terms(earlier), claim_template_terms(template))) {
        error_format(err, 0, "containers ask for %s and for %s, and group \"%s\" is one piece",
                     claim_template_terms(earlier), claim_template_terms(template),
                     admission->pod_request.annotations.group);
        return error_hint(err, "give them the same resource name");
    }
    json_object_set(admission->templates, name, template);
    pod_add_claim(admission->pod, claim_template_reference(template, owner->claim));
    return 0;
}

static int compare_owners(const void *left, const void *right)
{
    const struct container_entry *a = *(const struct container_entry *const *)left,
                                 *b = *(const struct container_entry *const *)right;
    int order = request_compare(a->asked.wanted.items, b->asked.wanted.items);

    return order ? order : COMPARE(a, b);
}

/* The scheduler serves claims in the pod's order. Small pieces first would break up the cards that large ones
 * need, and it would try every other way to place them before it found out. */
static int add_claims(size_t owner_count, const struct admission_options *options,
                      struct admission *admission, struct error *err)
{
    VEC(const struct container_entry *) owners = {0};
    int result = 0;

    for (size_t i = 0; i < owner_count; i++)
        VEC_PUSH(&owners, &admission->pod_request.containers.items[i]);
    VEC_SORT(&owners, compare_owners);
    for (size_t i = 0; i < owners.count && result == 0; i++)
        result = add_claim(owners.items[i], options, admission, err);
    VEC_FREE(&owners);
    return result;
}

/* Under a LimitRange with a minimum, a whole-card request can only stay in the limits. That works where
 * Kubernetes serves nvidia.com/gpu from a DeviceClass by itself. */
static strings names_to_leave(const json_t *pod, const struct admission_options *options)
{
    strings names = {0};

    VEC_FOREACH(name, options->leave)
        strings_add(&names, "%s", *name);
    if (options->kubernetes_maps_gpus && limit_range_forbidding_zero(options->limit_ranges, RESOURCE_GPU))
        strings_add(&names, RESOURCE_GPU);
    /* A key that is left to HAMi is of no use to it without the limits. */
    if (peer_is_left(PEER_HAMI, pod, options->leave, &options->peers))
        add_hami_limits(&names);
    return names;
}

/* Another scheduler makes its own choices. A pod with no GPU is planned only if it asks for that. */
static bool is_for_planner(const struct admission *admission, const struct admission_options *options,
                           bool has_gpus)
{
    const char *node = json_string_at(admission->pod, "spec.nodeName");

    if (!options->pod_id || pod_other_scheduler(admission->pod) || (!has_gpus && node && *node))
        return false;
    return admission->pod_request.annotations.placement || (has_gpus && options->placement);
}

/* A copy of a planned pod is planned anew. */
static void forget_planned_node(json_t *pod)
{
    if (json_object_get(json_at(pod, "metadata.labels"), KEY_MANAGED) && pod_planned_node(pod))
        json_object_del(json_at(pod, "spec.affinity.nodeAffinity"), AFFINITY_PREFERRED);
}

int admission_decide(json_t *pod, const struct admission_options *options, struct admission *out,
                     struct error *err)
{
    CLEANUP(candidates_clear) candidates found = {0};
    CLEANUP(strings_clear) strings leave = names_to_leave(pod, options);

    *out = (struct admission){.pod = json_deep_copy(pod), .templates = json_object()};
    if (lint_metadata(pod, err) < 0 ||
        request_annotations_read(json_at(pod, "metadata.annotations"), &out->pod_request.annotations, err) <
            0 ||
        find_candidates(out, &leave, &options->peers, &found, err) < 0)
        return -1;
    out->planned = is_for_planner(out, options, found.count);
    /* Flat claims are for tools that read only templates, and the members of a group share their claim. */
    out->has_own_claims = out->planned && !options->claims.flat && !out->pod_request.annotations.group;
    if (add_claims(assign_claims(&found, out), options, out, err) < 0 ||
        limit_ranges_apply(options->limit_ranges, &out->pod_request, out->pod, err) < 0)
        return -1;
    forget_planned_node(out->pod);
    pod_set_gate(out->pod, PLANNER_GATE, out->planned);
    pod_set_metadata(out->pod, "labels", KEY_MANAGED, found.count || out->planned ? "true" : NULL);
    if (!found.count)
        return 0;

    CLEANUP_FREE char *pod_request = pod_request_print(&out->pod_request);
    pod_set_metadata(out->pod, "annotations", KEY_REQUEST, pod_request);
    pod_set_metadata(out->pod, "labels", KEY_MEMBER_OF, out->pod_request.annotations.group);
    for (size_t i = 0; options->tolerate && i < options->tolerate->count; i++)
        pod_tolerate(out->pod, options->tolerate->items[i]);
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
    if (lint_workload(workload, template, err) < 0 || admission_decide(template, options, out, err) < 0)
        return -1;
    if (kai_annotation(workload) && !kai_annotation(template))
        strings_add(
            &out->warnings,
            "KAI's annotation %.100s has no effect on the workload itself; move it to its pod template",
            kai_annotation(workload));
    return 0;
}
