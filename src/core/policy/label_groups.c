#include "core/policy/label_groups.h"

#include <ctype.h>
#include <sys/param.h>

/* A card or a slice, in one of the groups that it belongs to. */
struct member {
    char *group;
    const struct card *card;
    const struct profile *profile;
    uint64_t memory_mib;
    unsigned replicas;
    enum sharing sharing;
    bool shared_under_own_name;
};

typedef VEC(struct member) members;

static void member_clear(struct member *member)
{
    free(member->group);
}

enum sharing configured_sharing(const struct share_config *shares)
{
    return shares->replicas || shares->sizes_mib.count ? shares->sharing : SHARING_NONE;
}

static struct member describe(const struct card *card, const char *name, const struct share_config *shares)
{
    return (struct member){
        .card = card,
        .replicas = MAX(shares->replicas, 1),
        .sharing = configured_sharing(shares),
        .shared_under_own_name = shares->replicas && streq(shares->resource_name, name),
    };
}

static struct member describe_card(const struct card *card, const struct card_config *config)
{
    struct member member = describe(card, config->resource_name, &config->shares);

    member.memory_mib = card->memory_mib ? card->memory_mib : config->memory_mib;
    if (config->layout == LAYOUT_FIXED || config->layout == LAYOUT_KEPT)
        member.replicas = 0;
    return member;
}

/* `group` may be the name of a resource. */
static void join(members *all, struct member member, const char *group)
{
    const char *slash = strchr(group, '/');

    member.group = xstrdup(slash ? slash + 1 : group);
    VEC_PUSH(all, member);
}

static void join_by_names(members *all, struct member member, const char *name,
                          const struct share_config *shares)
{
    join(all, member, name);
    if (shares->replicas && !member.shared_under_own_name)
        join(all, member, shares->resource_name);
}

/* "gpu.rtx-3090" for an NVIDIA GeForce RTX 3090. */
static char *model_group(const struct card *card)
{
    CLEANUP_FREE char *product = xstrdup(card->product);
    CLEANUP(text_clear) struct text model = {0};

    for (char *at = product; *at; at++)
        *at = (char)(isalnum((unsigned char)*at) ? tolower((unsigned char)*at) : ' ');

    CLEANUP(strings_clear) strings words = strings_split(product, " ");
    VEC_FOREACH(word, &words)
        if (!streq(*word, "nvidia") && !streq(*word, "geforce") && !streq(*word, "tesla"))
            text_join(&model, "-", "%s", *word);
    return xasprintf("gpu.%s", model.length ? model.data : "unknown");
}

static void join_card(members *all, const struct card *card, const struct card_config *config)
{
    CLEANUP_FREE char *model = model_group(card);
    bool slices_take_its_name = false;

    VEC_FOREACH(slice, &config->slices) {
        struct member member = describe(card, slice->resource_name, &slice->shares);

        member.profile = card_profile(card, slice->profile_id);
        member.memory_mib = member.profile->memory_mib;
        join_by_names(all, member, slice->resource_name, &slice->shares);
        slices_take_its_name |= streq(slice->resource_name, config->resource_name);
    }
    join(all, describe_card(card, config), model);
    if (!slices_take_its_name)
        join_by_names(all, describe_card(card, config), config->resource_name, &config->shares);
}

static members find_members(const struct inventory *inventory, const card_configs *adapted)
{
    members all = {0};
    bool any_gpu = false;

    for (size_t i = 0; i < inventory->cards.count; i++) {
        const struct card *card = &inventory->cards.items[i];

        if (card_is_display(card))
            join(&all, describe_card(card, &adapted->items[i]), "display");
        else if (!adapted->items[i].excluded)
            join_card(&all, card, &adapted->items[i]);
    }

    /* Other tools know a GPU node by the classic labels, so they stay when every card has another name. */
    VEC_FOREACH(member, &all)
        any_gpu |= streq(member->group, "gpu");
    for (size_t i = 0; !any_gpu && i < inventory->cards.count; i++)
        if (!adapted->items[i].excluded)
            join(&all, describe_card(&inventory->cards.items[i], &adapted->items[i]), RESOURCE_GPU);
    return all;
}

static int compare_kinds(const struct member *a, const struct member *b)
{
    int by_product = strcmp(a->card->product, b->card->product);

    return by_product ? by_product
                      : strcmp(a->profile ? a->profile->name : "", b->profile ? b->profile->name : "");
}

static int compare_members(const void *left, const void *right)
{
    const struct member *a = left, *b = right;

    if (!streq(a->group, b->group))
        return strcmp(a->group, b->group);
    return a->memory_mib != b->memory_mib ? COMPARE(a->memory_mib, b->memory_mib) : compare_kinds(a, b);
}

static bool is_older(const struct card *a, const struct card *b)
{
    return a->compute_major != b->compute_major ? a->compute_major < b->compute_major
                                                : a->compute_minor < b->compute_minor;
}

/* Lowers the group's figures to those of one more member. `least` starts as the group's first member. */
static void merge_member(struct label_group *group, const struct member *least, const struct member *member)
{
    group->count += compare_kinds(least, member) == 0;
    group->shared_under_own_name |= member->shared_under_own_name;
    if (is_older(member->card, group->oldest))
        group->oldest = member->card;
    for (int engine = 0; member->profile && engine < ENGINE_COUNT; engine++)
        group->engines[engine] =
            MIN(member == least ? UINT32_MAX : group->engines[engine], member->profile->engines[engine]);

    if (!member->replicas)
        return;
    group->sharing = !group->replicas || group->sharing == member->sharing ? member->sharing : SHARING_NONE;
    group->replicas = group->replicas ? MIN(group->replicas, member->replicas) : member->replicas;
}

label_groups label_groups_make(const struct inventory *inventory, const card_configs *adapted)
{
    members all = find_members(inventory, adapted);
    label_groups groups = {0};
    const struct member *least = NULL;

    VEC_SORT(&all, compare_members);
    VEC_FOREACH(member, &all) {
        if (!least || !streq(least->group, member->group)) {
            least = member;
            VEC_PUSH(&groups, {.name = xstrdup(least->group),
                               .card = least->card,
                               .profile = least->profile,
                               .memory_mib = least->memory_mib,
                               .oldest = least->card});
        }
        merge_member(&groups.items[groups.count - 1], least, member);
    }
    VEC_CLEAR(&all, member_clear);
    return groups;
}

static void label_group_clear(struct label_group *group)
{
    free(group->name);
}

void label_groups_clear(label_groups *groups)
{
    VEC_CLEAR(groups, label_group_clear);
}
