#include "node/state/node_state.h"

#include "base/file.h"
#include "base/log.h"
#include "node/state/store.h"

#define HISTORY_FILE "cards"

unsigned node_await_publication(struct node_state *node)
{
    return node->publish.awaited = node->publish.revision;
}

void node_mark_published(struct node_state *node, unsigned revision)
{
    struct publish_state *publish = &node->publish;

    if (!publish->published)
        log_info("the cluster has this node's offers");
    if (publish->published < publish->awaited)
        trigger_now(node->env->reconcile);
    publish->published = revision;
}

char *node_boot_id(const struct node_state *node)
{
    CLEANUP_FREE char *path =
        root_system_file(node->env->options->root.path, "proc/sys/kernel/random/boot_id");

    return file_first_line(path);
}

void node_load_history(struct node_state *node)
{
    CLEANUP_FREE char *boot_id = node_boot_id(node);

    store_read(node->env->store, STORE_DURABLE, HISTORY_FILE, history_fields, &node->history);
    VEC_FOREACH(card, &node->history.cards)
        if (card->backup.boot_id && node->last_run != LAST_RUN_THIS_BOOT)
            node->last_run =
                streq(card->backup.boot_id, boot_id) ? LAST_RUN_THIS_BOOT : LAST_RUN_EARLIER_BOOT;
}

void node_save_history(struct node_state *node)
{
    ERROR(err);

    if (store_write(node->env->store, STORE_DURABLE, HISTORY_FILE, history_fields, &node->history, &err) < 0)
        log_error("card numbers and faults will not outlive a restart: %s", err.message);
}
