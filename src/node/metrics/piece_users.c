#include "node/metrics/piece_users.h"

#include "base/quantity.h"
#include "core/api/names.h"
#include "core/api/pod.h"

static struct piece_user *add_user(piece_users *users, const json_t *pod, const json_t *container,
                                   enum user_kind kind)
{
    return VEC_PUSH(users, {.namespace = xstrdup(json_string_at(pod, "metadata.namespace")),
                            .pod = xstrdup(json_string_at(pod, "metadata.name")),
                            .container = xstrdup(json_string_at(container, "name")),
                            .kind = kind,
                            .weight = 1});
}

static void set_claim(struct piece_user *user, const char *claim, const char *request)
{
    user->claim = xstrdup(claim);
    user->request = xstrdup(request);
}

/* A claim that was made from a template is named only in the pod's status. */
static const char *claim_behind(const json_t *pod, const char *reference)
{
    static const char *const lists[] = {"spec.resourceClaims", "status.resourceClaimStatuses"};

    for (size_t i = 0; i < COUNT_OF(lists); i++)
        JSON_FOREACH(entry, json_at(pod, lists[i]))
            if (streq(json_string_at(entry, "name"), reference) && json_string_at(entry, "resourceClaimName"))
                return json_string_at(entry, "resourceClaimName");
    return NULL;
}

static void add_limits(piece_users *users, const json_t *pod, const json_t *container, enum user_kind kind)
{
    const char *name;
    json_t *amount;

    json_object_foreach(json_at(container, "resources.limits"), name, amount) {
        struct quantity count;
        ERROR(ignored);

        if (!after_prefix(name, RESOURCE_PREFIX) || !json_is_string(amount) ||
            quantity_parse(json_string_value(amount), &count, &ignored) < 0 || !count.value)
            continue;

        struct piece_user *user = add_user(users, pod, container, kind);

        user->resource = xstrdup(name);
        user->weight = count.value;
    }
}

static void add_container(piece_users *users, const json_t *pod, const json_t *container, enum user_kind kind)
{
    const json_t *extended = json_at(pod, "status.extendedResourceClaimStatus");

    JSON_FOREACH(reference, json_at(container, "resources.claims"))
        set_claim(add_user(users, pod, container, kind), claim_behind(pod, json_string_at(reference, "name")),
                  json_string_at(reference, "request"));
    JSON_FOREACH(mapping, json_at(extended, "requestMappings"))
        if (streq(json_string_at(mapping, "containerName"), json_string_at(container, "name")))
            set_claim(add_user(users, pod, container, kind), json_string_at(extended, "resourceClaimName"),
                      json_string_at(mapping, "requestName"));
    add_limits(users, pod, container, kind);
}

piece_users piece_users_of(json_t *pods)
{
    piece_users users = {0};

    JSON_FOREACH(pod, pods) {
        json_t *containers = json_at(pod, "spec.containers");
        size_t before = users.count;

        if (pod_has_ended(pod))
            continue;
        JSON_FOREACH(container, containers)
            add_container(&users, pod, container, USER_RUNNING);
        JSON_FOREACH(container, json_at(pod, "spec.initContainers"))
            add_container(&users, pod, container,
                          streq(json_string_at(container, "restartPolicy"), "Always") ? USER_RUNNING
                                                                                      : USER_INIT);
        if (users.count > before || json_at(pod, "spec.resourceClaims"))
            add_user(&users, pod, json_array_get(containers, 0), USER_FIRST);
    }
    return users;
}

void piece_users_clear(piece_users *users)
{
    VEC_FOREACH(user, users) {
        free(user->namespace);
        free(user->pod);
        free(user->container);
        free(user->claim);
        free(user->request);
        free(user->resource);
    }
    VEC_FREE(users);
}

/* A grant of the device plugin API has no claim, and so no name. */
static bool uses(const struct piece_user *user, const struct grant *grant, const struct piece *piece,
                 const char *resource)
{
    if (user->kind == USER_FIRST)
        return true;
    if (!grant->name)
        return resource && streq(user->resource, resource);
    return streq(user->claim, grant->name) && (!user->request || streq(user->request, piece->request));
}

piece_user_refs piece_users_find(const piece_users *users, const char *pod, const struct grant *grant,
                                 const struct piece *piece, const char *resource)
{
    piece_user_refs found = {0};

    for (enum user_kind kind = USER_RUNNING; kind <= USER_FIRST && !found.count; kind++)
        VEC_FOREACH(user, users)
            if (user->kind == kind && streq(user->pod, pod) && streq(user->namespace, grant->namespace) &&
                uses(user, grant, piece, resource))
                VEC_PUSH(&found, user);
    return found;
}
