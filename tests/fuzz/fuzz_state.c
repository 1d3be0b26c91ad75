/* The files of the node daemon and of the MPS supervisor. The input is tried as each, and as each one's data
 * under a valid digest. */
#include "base/file.h"
#include "mps/record.h"
#include "node/state/store.h"
#include "support/fuzz.h"
#include "support/mutate_json.h"

DEFINE_JSON_MUTATOR

union stored {
    struct grant grant;
    struct card_record record;
    struct history history;
};

static unsigned warnings;

/* In place of the daemon's, which tells the API server. */
void node_warn(UNUSED const struct node_env *env, UNUSED const char *reason, UNUSED const char *format, ...)
{
    warnings++;
}

static bool holds(const char *name, const void *data, size_t size)
{
    CLEANUP_FREE char *path = path_join(scratch_dir(), name);
    CLEANUP(text_clear) struct text content = {0};
    ERROR(err);

    return file_read(path, size, &content, &err) == 0 && content.length == size &&
           memcmp(content.data, data, size) == 0;
}

/* A file is either read, and then survives being written, or is reported and kept. */
static void try_file(const struct field *fields, const void *data, size_t size)
{
    CLEANUP(loop_freep) struct event_base *loop = loop_new();
    struct node_env env = {.loop = loop,
                           .options =
                               &(struct node_options){.run_dir = scratch_dir(), .state_dir = scratch_dir()}};
    union stored first, second;
    struct store *store;
    ERROR(err);

    memset(&first, 0, sizeof(first));
    memset(&second, 0, sizeof(second));
    warnings = 0;
    scratch_write("grants/a.json", data, size);
    REQUIRE(store_open(&env, &store, &err) == 0);
    if (store_read(store, STORE_GRANTS, "a", fields, &first)) {
        REQUIRE(store_write(store, STORE_GRANTS, "b", fields, &first, &err) == 0);
        REQUIRE(store_read(store, STORE_GRANTS, "b", fields, &second));
        REQUIRE(store_remove(store, STORE_GRANTS, "b", &err) == 0);

        json_auto_t *before = fields_to_json(fields, &first), *after = fields_to_json(fields, &second);

        REQUIRE(json_equal(before, after));
    } else {
        REQUIRE(warnings &&
                (holds("grants/a.json", data, size) || holds("grants/a.json.damaged", data, size)));
    }
    fields_clear(fields, &first);
    fields_clear(fields, &second);
    store_free(store);
}

static void try_mps_record(const void *data, size_t size)
{
    CLEANUP_FREE char *path = path_join(scratch_dir(), "record.json");
    struct mps_limits limits = {0};
    ERROR(err);

    scratch_write("record.json", data, size);
    if (record_load(path, &limits, &err) < 0)
        REQUIRE(holds("record.json", data, size));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct field *const kinds[] = {grant_fields, card_record_fields, history_fields};
    json_auto_t *json = json_loadb((const char *)data, size, 0, NULL);

    try_mps_record(data, size);
    try_file(grant_fields, data, size);
    if (!json)
        return 0;

    json_auto_t *envelope =
        json_build("{s:i, s:o, s:O}", "version", 1, "digest", json_digest(json), "data", json);
    CLEANUP_FREE char *sealed = json_print(envelope);

    try_file(kinds[json_at(json, "cards") ? 2 : json_at(json, "card") != NULL], sealed, strlen(sealed));
    return 0;
}
