#include "gpu/driver_search.h"

#include "base/file.h"
#include "gpu/device_nodes.h"
#include "gpu/elf.h"
#include "gpu/file_fingerprint.h"

#include <fnmatch.h>
#include <libgen.h>

/* With no hook to run ldconfig, a library must be where the image's loader looks by itself. */
static const char *const container_dirs[] = {("/usr/lib/" MULTIARCH), "/usr/lib64", CONTAINER_LIBRARY_DIR};
static const char *const required_libraries[] = {"libcuda.so.1", "libnvidia-ml.so.1"};

/* Names that programs load besides the SONAME. */
static const struct {
    const char *soname, *alias;
} aliases[] = {
    {"libcuda.so.1", "libcuda.so"},
    {"libnvidia-ml.so.1", "libnvidia-ml.so"},
    {"libnvidia-allocator.so.1", "gbm/nvidia-drm_gbm.so"},
    {"libnvidia-opticalflow.so.1", "libnvidia-opticalflow.so"},
    {"libGLX_nvidia.so.0", "libGLX_indirect.so.0"},
};

/* Most libraries carry the driver's version in their names. These have versions of their own. */
static const char *const unversioned_libraries[] = {"libnvidia-nvvm70.so.*", "libnvidia-egl-*.so.*"};

/* The files through which the loaders of Vulkan, EGL and OpenCL find the driver, and OptiX's data. */
static const struct {
    const char *dir, *pattern, *container_prefix;
} vendor_files[] = {
    {"vulkan/icd.d", "nvidia_*.json", "/etc"},
    {"vulkan/implicit_layer.d", "nvidia_layers.json", "/etc"},
    {"OpenCL/vendors", "nvidia.icd", "/etc"},
    {"glvnd/egl_vendor.d", "10_nvidia.json", "/usr/share"},
    {"egl/egl_external_platform.d", "*nvidia*.json", "/usr/share"},
    {"nvidia", "nvoptix.bin", "/usr/share"},
};
/* The last is for GKE, which has vulkan/ at the top of its root. */
static const char *const vendor_prefixes[] = {"etc", "usr/local/share", "usr/share", ""};

static const char *const programs[] = {
    "nvidia-smi",
    "nvidia-debugdump",
    "nvidia-persistenced",
    "nvidia-cuda-mps-control",
    "nvidia-cuda-mps-server",
    "nvidia-imex",
    "nvidia-imex-ctl",
};
/* The last is GKE's. */
static const char *const firmware_dirs[] = {"lib/firmware/updates", "lib/firmware", "usr/lib/firmware",
                                            "firmware"};
static const char *const sockets[] = {"run/nvidia-persistenced/socket", "run/nvidia-fabricmanager/socket"};

struct search {
    const struct driver_root *root;
    struct driver_files files;
    struct text fingerprint;
};

/* What follows the root in a path that driver_root.h gave. */
static const char *below_root(const struct search *search, const char *path)
{
    return after_prefix(path, search->root->path);
}

static char *file_in(const struct search *search, const char *dir, const char *name)
{
    CLEANUP_FREE char *relative = path_join(below_root(search, dir), name);

    return root_resolve(search->root->path, relative);
}

/* Call it before reading the path, so that a change in between is not missed. */
static void add_source(struct search *search, const char *path)
{
    if (strings_add_once(&search->files.sources, path))
        fingerprint_add_file(&search->fingerprint, path);
}

static bool is_mounted(const struct search *search, const char *dir, const char *name)
{
    CLEANUP_FREE char *container_path = path_join(dir, name);

    VEC_FOREACH(mount, &search->files.mounts)
        if (streq(mount->container_path, container_path))
            return true;
    return false;
}

/* The first file to claim a place in the container keeps it. */
static void add_mount(struct search *search, const char *path, const char *dir, const char *name)
{
    CLEANUP_FREE char *copy = xstrdup(path);

    if (is_mounted(search, dir, name))
        return;
    VEC_PUSH(&search->files.mounts,
             {.host_path = path_join(search->root->host_path, below_root(search, path)),
              .container_path = path_join(dir, name)});
    add_source(search, dirname(copy));
}

static void add_library(struct search *search, const char *path, const char *subdir, const char *soname)
{
    for (size_t i = 0; i < COUNT_OF(container_dirs); i++) {
        CLEANUP_FREE char *dir = path_join(container_dirs[i], subdir);

        add_mount(search, path, dir, soname);
        for (size_t j = 0; j < COUNT_OF(aliases); j++)
            if (streq(aliases[j].soname, soname))
                add_mount(search, path, dir, aliases[j].alias);
    }
}

static bool is_driver_library(const char *name, const char *version_suffix)
{
    for (size_t i = 0; i < COUNT_OF(unversioned_libraries); i++)
        if (fnmatch(unversioned_libraries[i], name, 0) == 0)
            return true;
    return has_suffix(name, version_suffix);
}

/* The set of libraries grows with every driver, so they are known by their version and not from a list. */
static void find_libraries_in(struct search *search, const char *parent, const char *subdir)
{
    CLEANUP_FREE char *suffix = xasprintf(".so.%s", search->files.version);
    CLEANUP_FREE char *dir = file_in(search, parent, subdir);
    CLEANUP(strings_clear) strings names = directory_names(dir);

    VEC_FOREACH(name, &names) {
        if (!is_plain_name(*name) || !is_driver_library(*name, suffix))
            continue;

        CLEANUP_FREE char *path = file_in(search, dir, *name), *soname = NULL;

        if (path && elf_read_library(path, &soname))
            add_library(search, path, subdir, soname ? soname : *name);
    }
}

static int find_libraries(struct search *search, struct error *err)
{
    CLEANUP(strings_clear) strings dirs = driver_root_library_dirs(search->root->path);

    VEC_FOREACH(dir, &dirs) {
        add_source(search, *dir);
        find_libraries_in(search, *dir, "");
        find_libraries_in(search, *dir, "vdpau");
    }
    for (size_t i = 0; i < COUNT_OF(required_libraries); i++)
        if (!is_mounted(search, CONTAINER_LIBRARY_DIR, required_libraries[i]))
            return error_set(err,
                             "%s has no 64-bit %s of driver %s\n"
                             "  install the driver's compute libraries, or reload a driver that was upgraded",
                             search->root->host_path, required_libraries[i], search->files.version);
    return 0;
}

static void find_programs(struct search *search)
{
    for (size_t i = 0; i < COUNT_OF(programs); i++) {
        CLEANUP_FREE char *path = driver_root_program(search->root->path, programs[i]);

        if (path)
            add_mount(search, path, "/usr/bin", programs[i]);
    }
}

/* Mounts the files of one of the root's directories whose names match `pattern`. */
static void add_matching(struct search *search, const char *relative, const char *pattern,
                         const char *container_dir)
{
    CLEANUP_FREE char *dir = root_resolve(search->root->path, relative);
    CLEANUP(strings_clear) strings names = directory_names(dir);

    VEC_FOREACH(name, &names) {
        if (!is_plain_name(*name) || fnmatch(pattern, *name, 0) != 0)
            continue;

        CLEANUP_FREE char *path = file_in(search, dir, *name);

        if (path)
            add_mount(search, path, container_dir, *name);
    }
}

static void find_firmware(struct search *search)
{
    CLEANUP_FREE char *container_dir = xasprintf("/lib/firmware/nvidia/%s", search->files.version);

    for (size_t i = 0; i < COUNT_OF(firmware_dirs); i++) {
        CLEANUP_FREE char *relative = xasprintf("%s/nvidia/%s", firmware_dirs[i], search->files.version);

        add_matching(search, relative, "gsp*.bin", container_dir);
    }
}

static void find_vendor_files(struct search *search)
{
    for (size_t i = 0; i < COUNT_OF(vendor_files); i++) {
        CLEANUP_FREE char *container_dir = path_join(vendor_files[i].container_prefix, vendor_files[i].dir);

        for (size_t j = 0; j < COUNT_OF(vendor_prefixes); j++) {
            CLEANUP_FREE char *relative = path_join(vendor_prefixes[j], vendor_files[i].dir);

            add_matching(search, relative, vendor_files[i].pattern, container_dir);
        }
    }
}

/* For a file that comes and goes by itself. Its directory is not watched, since others write there. */
static void add_if_present(struct search *search, const char *relative, const char *container_path,
                           enum mount_mode mode)
{
    CLEANUP_FREE char *expected = path_join(search->root->path, relative);
    CLEANUP_FREE char *path = root_resolve(search->root->path, relative);

    add_source(search, expected);
    if (path && !is_mounted(search, "/", container_path))
        VEC_PUSH(&search->files.mounts,
                 {.host_path = path_join(search->root->host_path, below_root(search, path)),
                  .container_path = path_join("/", container_path),
                  .mode = mode});
}

static void find_sockets(struct search *search)
{
    for (size_t i = 0; i < COUNT_OF(sockets); i++) {
        CLEANUP_FREE char *in_var = path_join("var", sockets[i]);

        add_if_present(search, sockets[i], sockets[i], MOUNT_SOCKET);
        if (!is_mounted(search, "/", sockets[i]))
            add_if_present(search, in_var, sockets[i], MOUNT_SOCKET);
    }
}

/* cuFile reads udev's database to learn about block devices. */
static void find_storage_files(struct search *search)
{
    add_if_present(search, "run/udev", "run/udev", MOUNT_READ_ONLY);
    add_if_present(search, "etc/cufile.json", "etc/cufile.json", MOUNT_READ_ONLY);
}

static int find_nodes(struct search *search, struct error *err)
{
    CLEANUP(strings_clear) strings sources = device_nodes_sources(search->root, search->files.gpudirect);

    VEC_FOREACH(source, &sources)
        add_source(search, *source);
    return device_nodes_find(search->root, &search->files, err);
}

int driver_files_find(const struct driver_root *root, const char *version, unsigned gpudirect,
                      struct driver_files *out, struct error *err)
{
    if (!is_plain_name(version))
        return error_set(err, "\"%s\" is not a driver's version", version ? version : "");

    struct search search = {
        root, {.version = xstrdup(version), .gpudirect = gpudirect}, device_majors(root->path)};

    if (find_libraries(&search, err) < 0 || find_nodes(&search, err) < 0) {
        driver_files_clear(&search.files);
        text_clear(&search.fingerprint);
        return -1;
    }
    find_programs(&search);
    find_firmware(&search);
    find_vendor_files(&search);
    find_sockets(&search);
    if (gpudirect & GPUDIRECT_STORAGE)
        find_storage_files(&search);
    search.files.fingerprint = text_take(&search.fingerprint);
    *out = search.files;
    return 0;
}

bool driver_files_current(const struct driver_root *root, const struct driver_files *files)
{
    CLEANUP(text_clear) struct text fingerprint = device_majors(root->path);

    VEC_FOREACH(source, &files->sources)
        fingerprint_add_file(&fingerprint, *source);
    return streq(fingerprint.data, files->fingerprint);
}
