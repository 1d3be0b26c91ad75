#include "core/card/driver_files.h"

int gpudirect_parse(const strings *words, unsigned *out, struct error *err)
{
    *out = 0;
    VEC_FOREACH(word, words) {
        if (streq(*word, "gdrcopy"))
            *out |= GPUDIRECT_GDRCOPY;
        else if (streq(*word, "storage"))
            *out |= GPUDIRECT_STORAGE;
        else if (streq(*word, "rdma"))
            *out |= GPUDIRECT_RDMA;
        else
            return error_set(
                err, "\"%s\" is not a GPUDirect feature\n  choose from gdrcopy, storage and rdma", *word);
    }
    return 0;
}

static void drm_node_clear(struct drm_node *drm)
{
    free(drm->pci_bus_id);
    device_node_clear(&drm->node);
}

static void mount_clear(struct mount *mount)
{
    free(mount->host_path);
    free(mount->container_path);
}

void driver_files_clear(struct driver_files *files)
{
    free(files->version);
    VEC_CLEAR(&files->mounts, mount_clear);
    VEC_CLEAR(&files->common_nodes, device_node_clear);
    VEC_CLEAR(&files->drm_nodes, drm_node_clear);
    free(files->host_dev);
    strings_clear(&files->host_nodes);
    strings_clear(&files->sources);
    free(files->fingerprint);
    *files = (struct driver_files){0};
}

struct device_node driver_files_node(const struct driver_files *files, const char *name, unsigned major,
                                     unsigned minor)
{
    bool on_host = strings_contain(&files->host_nodes, name);

    return (struct device_node){
        .path = xasprintf("/dev/%s", name),
        .host_path = on_host ? xasprintf("%s/%s", files->host_dev, name) : NULL,
        .major = major,
        .minor = minor,
    };
}

void device_node_clear(struct device_node *node)
{
    free(TAKE(node->path));
    free(TAKE(node->host_path));
}
