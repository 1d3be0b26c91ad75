#include "view/top.h"

#include "base/format.h"

#include <sys/param.h>

#define TOP_VERSION 1
/* Far above any card. It keeps the sums of a page that someone made up in range. */
#define FIGURE_MAX 1e9

const char *const top_level_words[TOP_LEVEL_COUNT] = {"pods", "namespaces", "nodes"};

/* What one pod has of one card or slice. */
struct holding {
    const char *namespace, *pod, *node;
    const json_t *device, *entry;
    size_t device_number; /* in the whole cluster */
};

typedef VEC(struct holding) holdings;

/* A sum is unknown if any of its terms is. */
struct sum {
    double value;
    bool unknown;
};

struct row {
    size_t pods, idle_pods;
    bool has_busy_pod;
    double cards, granted_mib, idle_mib;
    struct sum used_mib;
    struct sum work; /* percent, times the cards that it is of */
    double work_cards;
};

static double number_at(const json_t *object, const char *key)
{
    return MIN(MAX(json_number_value(json_object_get(object, key)), 0), FIGURE_MAX);
}

static void sum_add(struct sum *sum, const json_t *object, const char *key)
{
    sum->unknown |= !json_is_number(json_object_get(object, key));
    sum->value += number_at(object, key);
}

static bool is_zero(const json_t *object, const char *key)
{
    return json_is_number(json_object_get(object, key)) && number_at(object, key) == 0;
}

/* Where NVML cannot give a pod's own work, it is still none if the device does none, or if the pod has no
 * process there. */
static bool is_idle(const struct holding *holding)
{
    if (json_is_number(json_object_get(holding->entry, "percent")))
        return is_zero(holding->entry, "percent");
    return is_zero(holding->device, "percent") || is_zero(holding->entry, "usedMiB");
}

static int compare_pods(const void *left, const void *right)
{
    const struct holding *a = left, *b = right;
    int order = strcmp(a->namespace, b->namespace);

    if (!order)
        order = strcmp(a->pod, b->pod);
    return order ? order : strcmp(a->node, b->node);
}

static int compare_devices(const void *a, const void *b)
{
    return COMPARE(((const struct holding *)a)->device_number, ((const struct holding *)b)->device_number);
}

static void add_pods(struct row *row, holdings *all, bool divided)
{
    const struct holding *end = all->items + all->count;

    VEC_SORT(all, compare_pods);
    for (const struct holding *first = all->items, *at = first; first < end; first = at) {
        double mib = 0;
        bool idle = true;

        for (; at < end && compare_pods(first, at) == 0; at++) {
            mib += number_at(at->entry, divided ? "ownMiB" : "grantedMiB");
            idle &= is_idle(at);
            row->has_busy_pod |= number_at(at->entry, "percent") > 0;
            row->cards += number_at(at->entry, "cards");
            sum_add(&row->used_mib, at->entry, "usedMiB");
        }
        row->pods++;
        row->idle_pods += idle;
        row->granted_mib += mib;
        row->idle_mib += idle ? mib : 0;
    }
}

/* A row that has all the pods of a device has all its work, even where their own parts are not known. */
static void add_work(struct row *row, holdings *all)
{
    const struct holding *end = all->items + all->count;

    VEC_SORT(all, compare_devices);
    for (const struct holding *first = all->items, *at = first; first < end; first = at) {
        struct sum percent = {0};

        for (; at < end && at->device == first->device; at++)
            if (!is_idle(at))
                sum_add(&percent, at->entry, "percent");
        if (percent.unknown && (size_t)(at - first) == json_array_size(json_at(first->device, "pods"))) {
            percent = (struct sum){0};
            sum_add(&percent, first->device, "percent");
        }
        row->work.unknown |= percent.unknown;
        row->work.value += MIN(percent.value, 100) * number_at(first->device, "cards");
        row->work_cards += number_at(first->device, "cards");
    }
}

static struct row row_of(holdings *all, enum top_level level)
{
    struct row row = {0};

    if (all->count) {
        add_pods(&row, all, level != TOP_PODS);
        add_work(&row, all);
    }
    return row;
}

static json_t *rounded(double value)
{
    return json_integer((json_int_t)(value + 0.5));
}

/* Any work at all shows as at least 1%. */
static json_t *percent_of(const struct row *row)
{
    if (row->work.unknown || row->work_cards <= 0)
        return json_null();
    return rounded(row->work.value > 0 ? MAX(row->work.value / row->work_cards, 1) : 0);
}

static json_t *idle_of(const struct row *row)
{
    if (row->idle_pods == row->pods)
        return json_boolean(row->pods > 0);
    return row->has_busy_pod || (!row->work.unknown && row->work.value > 0) ? json_false() : json_null();
}

static json_t *name_of(const char *text)
{
    CLEANUP_FREE char *clean = text ? printable(text) : NULL;

    return clean ? json_string(clean) : json_null();
}

/* With NULL for `row`, nothing is known of it. */
static json_t *row_to_json(const struct row *row, const char *namespace, const char *pod, const char *node)
{
    json_t *json = json_build("{s:o, s:o, s:o}", "namespace", name_of(namespace), "pod", name_of(pod), "node",
                              name_of(node));
    const struct row *known = row ? row : &(struct row){0};
    json_auto_t *figures = json_build(
        "{s:I, s:f, s:o, s:o, s:o, s:o, s:I, s:o}", "pods", (json_int_t)known->pods, "cards",
        (double)(json_int_t)(known->cards * 1e4 + 0.5) / 1e4, "grantedMiB", rounded(known->granted_mib),
        "usedMiB", known->used_mib.unknown ? json_null() : rounded(known->used_mib.value),
        "utilizationPercent", percent_of(known), "idle", idle_of(known), "idlePods",
        (json_int_t)known->idle_pods, "idleMiB", rounded(known->idle_mib));
    const char *key;
    json_t *figure;

    json_object_foreach(figures, key, figure)
        json_object_set(json, key, row ? figure : json_null());
    return json;
}

static void read_page(holdings *all, const char *node, const json_t *page, const char *namespace)
{
    JSON_FOREACH(device, json_at(page, "devices")) {
        size_t device_number = all->count;

        JSON_FOREACH(entry, json_at(device, "pods")) {
            const char *its = json_string_at(entry, "namespace"), *pod = json_string_at(entry, "name");

            if (its && pod && (!namespace || streq(its, namespace)))
                VEC_PUSH(all, {its, pod, node, device, entry, device_number});
        }
    }
}

/* A node's use and work are those of all its cards, whoever causes them. */
static json_t *node_row(const char *node, const json_t *page)
{
    holdings all = {0};

    if (!json_is_object(page))
        return row_to_json(NULL, NULL, NULL, node);
    read_page(&all, node, page, NULL);

    struct row row = row_of(&all, TOP_NODES);

    row.has_busy_pod |= !row.work.unknown && row.work.value > 0;
    row.work_cards = (double)json_array_size(json_at(page, "cards"));
    row.used_mib = row.work = (struct sum){.unknown = !json_array_size(json_at(page, "cards"))};
    JSON_FOREACH(card, json_at(page, "cards")) {
        sum_add(&row.used_mib, card, "usedMiB");
        sum_add(&row.work, card, "percent");
    }
    VEC_FREE(&all);
    return row_to_json(&row, NULL, NULL, node);
}

static void add_rows(json_t *rows, holdings *all, enum top_level level)
{
    bool of_pods = level == TOP_PODS;

    VEC_SORT(all, compare_pods);
    for (size_t first = 0, end = 0; first < all->count; first = end) {
        const struct holding head = all->items[first];

        while (end < all->count && (of_pods ? compare_pods(&head, &all->items[end]) == 0
                                            : streq(head.namespace, all->items[end].namespace)))
            end++;

        struct row row = row_of(&(holdings){all->items + first, end - first}, level);

        json_array_append_new(
            rows, row_to_json(&row, head.namespace, of_pods ? head.pod : NULL, of_pods ? head.node : NULL));
    }
}

static int compare_names(const void *a, const void *b)
{
    return strverscmp(*(const char *const *)a, *(const char *const *)b);
}

json_t *top_to_json(json_t *answers, enum top_level level, const char *namespace)
{
    json_t *rows = json_array(), *unanswered = json_array(), *answer;
    VEC(const char *) nodes = {0};
    holdings all = {0};
    const char *name;

    json_object_foreach(answers, name, answer)
        VEC_PUSH(&nodes, name);
    VEC_SORT(&nodes, compare_names);
    VEC_FOREACH(node, &nodes) {
        answer = json_object_get(answers, *node);
        if (json_is_string(answer))
            json_array_append_new(unanswered, json_build("{s:o, s:o}", "node", name_of(*node), "reason",
                                                         name_of(json_string_value(answer))));
        if (level == TOP_NODES)
            json_array_append_new(rows, node_row(*node, answer));
        else
            read_page(&all, *node, answer, namespace);
    }
    add_rows(rows, &all, level);
    VEC_FREE(&all);
    VEC_FREE(&nodes);
    return json_build("{s:i, s:o, s:o}", "version", TOP_VERSION, top_level_words[level], rows, "unanswered",
                      unanswered);
}
