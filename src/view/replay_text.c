#include "view/replay_text.h"

#include "base/format.h"
#include "core/replay/replay.h"

static const char *const titles[REPLAY_METHOD_COUNT] = {
    [REPLAY_PLANNER] = "gpucarve's planner",
    [REPLAY_SCHEDULER] = "The stock scheduler's spreading (model)",
    [REPLAY_WHOLE_CARDS] = "Whole cards, spread likewise (model)",
};

char *replay_table(const json_t *report, const char *indent)
{
    json_int_t gpu_pods =
        json_integer_at(report, "planner.placed") + json_integer_at(report, "planner.unplaced");
    json_int_t node_count = json_integer_at(report, "nodes"), card_count = json_integer_at(report, "cards");
    struct text text = {0};

    text_add(&text,
             "%s%lld GPU pod%s, on %lld node%s with %lld card%s. Pods arrive in the file's order, and never "
             "leave.\n\n",
             indent, gpu_pods, PLURAL(gpu_pods), node_count, PLURAL(node_count), card_count,
             PLURAL(card_count));
    text_add(&text, "%s%-40s %8s %8s %8s %8s\n", indent, "", "CARDS", "NODES", "PLACED", "WAITING");
    for (enum replay_method method = 0; method < REPLAY_METHOD_COUNT; method++) {
        const json_t *row = json_at(report, replay_method_keys[method]);

        if (row)
            text_add(&text, "%s%-40s %8lld %8lld %8lld %8lld\n", indent, titles[method],
                     json_integer_at(row, "cards"), json_integer_at(row, "nodes"),
                     json_integer_at(row, "placed"), json_integer_at(row, "unplaced"));
    }
    return text.data;
}
