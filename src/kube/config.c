#include "kube/config.h"

#include "base/file.h"

#define FILE_LIMIT (16 << 20)

int source_refresh(struct source *source, struct error *err)
{
    CLEANUP(text_clear) struct text content = {0};

    if (!source->file)
        return 0;
    if (file_read(source->file, FILE_LIMIT, &content, err) < 0)
        return -1;
    if (!content.length)
        return error_set(err, "%s is empty", source->file);
    free(source->text);
    source->text = text_take(&content);
    return 0;
}

void kube_config_clear(struct kube_config *config)
{
    struct source *sources[] = {&config->token, &config->authority, &config->certificate, &config->key};

    for (size_t i = 0; i < COUNT_OF(sources); i++) {
        free(sources[i]->text);
        free(sources[i]->file);
    }
    free(config->server);
    free(config->tls_name);
    free(config->namespace);
    json_decref(config->plugin);
    json_decref(config->plugin_cluster);
    *config = (struct kube_config){0};
}
