#include "gpu/device_nodes.h"

#include "base/file.h"
#include "base/log.h"
#include "base/process.h"

#include <fnmatch.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#define PROC_DEVICES_SIZE_MAX 65536
#define MODPROBE_DEADLINE_MS 10000

static const struct {
    enum gpudirect feature;
    const char *dir, *pattern;
    const char *first; /* appears when the feature's module makes its nodes */
} gpudirect_nodes[] = {
    {GPUDIRECT_GDRCOPY, "", "gdrdrv", "gdrdrv"},
    {GPUDIRECT_STORAGE, "", "nvidia-fs*", "nvidia-fs0"},
    {GPUDIRECT_RDMA, "infiniband/", "uverbs*", "infiniband"},
    {GPUDIRECT_RDMA, "infiniband/", "rdma_cm", "infiniband"},
};

struct text device_majors(const char *root)
{
    CLEANUP_FREE char *path = root_system_file(root, "proc/devices");
    struct text content = {0};
    ERROR(ignored);

    file_read(path, PROC_DEVICES_SIZE_MAX, &content, &ignored);
    return content;
}

/* The number of a character driver in /proc/devices, or 0. */
static unsigned find_major(const char *root, const char *driver)
{
    CLEANUP(text_clear) struct text content = device_majors(root);
    CLEANUP(strings_clear) strings words = strings_split(content.data ? content.data : "", " \n");
    uint64_t major;

    for (size_t i = 1; i < words.count && !streq(words.items[i], "Block"); i++)
        if (streq(words.items[i], driver) && parse_unsigned(words.items[i - 1], UINT16_MAX, &major))
            return (unsigned)major;
    return 0;
}

/* GKE's root has no dev/, and uses the host's. */
static char *dev_dir(const struct driver_root *root)
{
    char *dev = root_resolve(root->path, "dev");

    return dev ? dev : xstrdup("/dev");
}

/* Notes the character devices in `dev`/`dir` that match `pattern` as the host's, and adds them to `out` if
 * that is not NULL. */
static void list_nodes(struct driver_files *files, const char *dev, const char *dir, const char *pattern,
                       device_nodes *out)
{
    CLEANUP_FREE char *parent = path_join(dev, dir);
    CLEANUP(strings_clear) strings names = directory_names(parent);

    VEC_FOREACH(name, &names) {
        if (fnmatch(pattern, *name, 0) != 0)
            continue;

        CLEANUP_FREE char *relative = xasprintf("%s%s", dir, *name), *path = path_join(dev, relative);
        struct stat status;

        if (stat(path, &status) < 0 || !S_ISCHR(status.st_mode))
            continue;
        strings_add_once(&files->host_nodes, relative);
        if (out)
            VEC_PUSH(out, driver_files_node(files, relative, major(status.st_rdev), minor(status.st_rdev)));
    }
}

/* A card has /dev/dri nodes only while nvidia-drm is loaded. sysfs says which are its. */
static void find_drm_nodes(const char *root, struct driver_files *files)
{
    CLEANUP_FREE char *cards = root_system_file(root, "proc/driver/nvidia/gpus");
    CLEANUP(strings_clear) strings bus_ids = directory_names(cards);

    VEC_FOREACH(bus_id, &bus_ids) {
        CLEANUP_FREE char *relative = xasprintf("sys/bus/pci/devices/%s/drm", *bus_id);
        CLEANUP_FREE char *drm = root_system_file(root, relative);
        CLEANUP(strings_clear) strings names = directory_names(drm);

        VEC_FOREACH(name, &names) {
            CLEANUP_FREE char *path = xasprintf("%s/%s/dev", drm, *name), *line = file_first_line(path);
            CLEANUP_FREE char *node = xasprintf("dri/%s", *name);
            CLEANUP(strings_clear) strings numbers = strings_split(line ? line : "", ":");
            uint64_t major, minor;

            if (is_plain_name(*name) && numbers.count == 2 &&
                parse_unsigned(numbers.items[0], UINT16_MAX, &major) &&
                parse_unsigned(numbers.items[1], INT32_MAX, &minor))
                VEC_PUSH(&files->drm_nodes, {xstrdup(*bus_id), driver_files_node(files, node, (unsigned)major,
                                                                                 (unsigned)minor)});
        }
    }
}

static void add_common_node(struct driver_files *files, const char *name, unsigned major, unsigned minor)
{
    VEC_PUSH(&files->common_nodes, driver_files_node(files, name, major, minor));
}

int device_nodes_find(const struct driver_root *root, struct driver_files *files, struct error *err)
{
    CLEANUP_FREE char *own_dev = root_resolve(root->path, "dev"), *dev = dev_dir(root);
    unsigned uvm_major = find_major(root->path, "nvidia-uvm");

    if (!uvm_major)
        return error_set(err, "the kernel module nvidia-uvm is not loaded, and CUDA cannot start without it\n"
                              "  run \"modprobe nvidia-uvm\" on the host");
    files->capability_major = find_major(root->path, "nvidia-caps");
    files->host_dev = path_join(own_dev ? root->host_path : "/", "dev");
    list_nodes(files, dev, "", "nvidia*", NULL);
    list_nodes(files, dev, "nvidia-caps/", "nvidia*", NULL);
    list_nodes(files, dev, "dri/", "*", NULL);

    add_common_node(files, "nvidiactl", NVIDIA_MAJOR, 255);
    add_common_node(files, "nvidia-uvm", uvm_major, 0);
    add_common_node(files, "nvidia-uvm-tools", uvm_major, 1);
    if (strings_contain(&files->host_nodes, "nvidia-modeset"))
        add_common_node(files, "nvidia-modeset", NVIDIA_MAJOR, 254);
    for (size_t i = 0; i < COUNT_OF(gpudirect_nodes); i++)
        if (files->gpudirect & gpudirect_nodes[i].feature)
            list_nodes(files, dev, gpudirect_nodes[i].dir, gpudirect_nodes[i].pattern, &files->common_nodes);
    find_drm_nodes(root->path, files);
    return 0;
}

strings device_nodes_sources(const struct driver_root *root, unsigned gpudirect)
{
    CLEANUP_FREE char *dev = dev_dir(root);
    strings sources = {0};

    VEC_PUSH(&sources, path_join(dev, "dri"));
    for (size_t i = 0; i < COUNT_OF(gpudirect_nodes); i++)
        if (gpudirect & gpudirect_nodes[i].feature)
            VEC_PUSH(&sources, path_join(dev, gpudirect_nodes[i].first));
    return sources;
}

static int enter_root(void *root)
{
    return chroot(root) < 0 ? -1 : chdir("/");
}

/* `argv[0]` names a program of the root. It runs in a chroot, where its libraries and the modules are.
 * modprobe is a link to kmod, which acts on its name. */
static void run_in_root(const char *root, const char *const *argv)
{
    CLEANUP_FREE char *program = driver_root_program(root, argv[0]), *copy = xstrdup(root);

    if (!program)
        return;

    CLEANUP_FREE char *inside = path_join("/", program + strlen(root));
    struct process_options options = {.argv = argv,
                                      .path = inside,
                                      .env = (const char *[]){"PATH=/usr/sbin:/usr/bin:/sbin:/bin", NULL},
                                      .deadline_ms = MODPROBE_DEADLINE_MS,
                                      .set_up = enter_root,
                                      .context = copy};

    if (process_run(&options) && find_major(root, "nvidia-uvm"))
        log_info("loaded the kernel module nvidia-uvm with %s", argv[0]);
}

void load_uvm_if_missing(const char *root)
{
    if (geteuid() != 0 || find_major(root, "nvidia-uvm"))
        return;
    run_in_root(root, (const char *[]){"modprobe", "nvidia-uvm", NULL});
    /* Talos has no modprobe. */
    if (!find_major(root, "nvidia-uvm"))
        run_in_root(root, (const char *[]){"nvidia-modprobe", "-c", "0", "-u", NULL});
}
