#include "gpu/driver_root.h"

#include "base/file.h"
#include "gpu/elf.h"
#include "gpu/file_fingerprint.h"
#include "gpu/loader_dirs.h"

#include <libgen.h>
#include <unistd.h>

#define NVML_SONAME "libnvidia-ml.so.1"

static const char *const library_dirs[] = {
    "usr/lib64",
    ("usr/lib/" MULTIARCH),
    "lib64",
    ("lib/" MULTIARCH),
    "usr/lib",
    "usr/local/lib",           /* Talos from 1.13 */
    "usr/local/glibc/usr/lib", /* older Talos */
    "usr/lib/nvidia/tesla",    /* older Bottlerocket */
};
static const char *const program_dirs[] = {
    "usr/bin",
    "bin",
    "usr/sbin",
    "sbin",
    "usr/local/bin",                /* Talos */
    "usr/libexec/nvidia/tesla/bin", /* older Bottlerocket */
};

static bool is_library(const char *path)
{
    CLEANUP_FREE char *soname = NULL;

    return elf_read_library(path, &soname);
}

static bool is_program(const char *path)
{
    return access(path, X_OK) == 0;
}

static char *search(const char *root, const char *const *dirs, size_t count, const char *name,
                    bool (*suits)(const char *path))
{
    for (size_t i = 0; i < count; i++) {
        CLEANUP_FREE char *relative = path_join(dirs[i], name), *path = root_resolve(root, relative);

        if (path && suits(path))
            return TAKE(path);
    }
    return NULL;
}

/* The usual directories, and then the loader's, relative to the root. */
static strings all_library_dirs(const char *root)
{
    CLEANUP(strings_clear) strings known = loader_dirs(root);
    strings dirs = {0};

    for (size_t i = 0; i < COUNT_OF(library_dirs); i++)
        strings_add(&dirs, "%s", library_dirs[i]);
    VEC_FOREACH(dir, &known)
        VEC_PUSH(&dirs, TAKE(*dir));
    return dirs;
}

/* "libnvidia-ml.so.580.65.06" for the loaded kernel module, or NULL. */
static char *versioned_nvml_name(const char *root)
{
    CLEANUP_FREE char *path = root_system_file(root, "proc/driver/nvidia/version");
    CLEANUP_FREE char *line = file_first_line(path);
    CLEANUP(strings_clear) strings words = strings_split(line ? line : "", " ");

    VEC_FOREACH(word, &words)
        if (strchr(*word, '.') && !(*word)[strspn(*word, "0123456789.")])
            return xasprintf("libnvidia-ml.so.%s", *word);
    return NULL;
}

char *driver_root_nvml(const char *root)
{
    /* driver_root_fingerprint calls this at every container start, so the usual directories are tried
     * before the loader's files are read. */
    char *path = search(root, library_dirs, COUNT_OF(library_dirs), NVML_SONAME, is_library);

    if (path)
        return path;

    CLEANUP(strings_clear) strings dirs = all_library_dirs(root);
    CLEANUP_FREE char *versioned = versioned_nvml_name(root);

    path = search(root, (const char *const *)dirs.items, dirs.count, NVML_SONAME, is_library);
    /* ldconfig makes the link with the SONAME, and nothing may have run it yet. */
    if (!path && versioned)
        path = search(root, (const char *const *)dirs.items, dirs.count, versioned, is_library);
    return path;
}

char *driver_root_program(const char *root, const char *name)
{
    return search(root, program_dirs, COUNT_OF(program_dirs), name, is_program);
}

bool driver_root_has_mps(const char *root)
{
    CLEANUP_FREE char *control = driver_root_program(root, "nvidia-cuda-mps-control");
    CLEANUP_FREE char *server = driver_root_program(root, "nvidia-cuda-mps-server");

    return control && server;
}

int driver_root_refuse_wsl(const char *root, struct error *err)
{
    CLEANUP_FREE char *dxg = root_system_file(root, "dev/dxg");

    if (!path_exists(dxg))
        return 0;
    error_format(err, 0, "this is WSL (it has /dev/dxg), which gpucarve does not support");
    return error_hint(
        err, "WSL has no MIG, no MPS and no NVIDIA device nodes; use NVIDIA's container toolkit there");
}

static void add_once(strings *list, const char *path)
{
    if (path && !strings_contain(list, path))
        VEC_PUSH(list, xstrdup(path));
}

strings driver_root_library_dirs(const char *root)
{
    CLEANUP_FREE char *nvml = driver_root_nvml(root);
    CLEANUP(strings_clear) strings candidates = all_library_dirs(root);
    strings dirs = {0};

    /* Debian keeps the files in nvidia/current, and only links where the loader looks. */
    if (nvml)
        add_once(&dirs, dirname(nvml));
    VEC_FOREACH(relative, &candidates) {
        CLEANUP_FREE char *dir = root_resolve(root, *relative);

        add_once(&dirs, dir);
    }
    return dirs;
}

bool driver_root_loaded(const char *root)
{
    CLEANUP_FREE char *path = root_system_file(root, "proc/driver/nvidia/version");

    return path_exists(path);
}

char *driver_root_fingerprint(const char *root)
{
    CLEANUP_FREE char *nvml = driver_root_nvml(root);
    CLEANUP_FREE char *version_path = root_system_file(root, "proc/driver/nvidia/version");
    CLEANUP_FREE char *cards_path = root_system_file(root, "proc/driver/nvidia/gpus");
    CLEANUP_FREE char *version = file_first_line(version_path);
    CLEANUP(strings_clear) strings cards = {0};
    struct text fingerprint = {0};
    ERROR(ignored);

    if (nvml)
        fingerprint_add_file(&fingerprint, nvml);
    text_add(&fingerprint, "%s\n", version ? version : "");
    directory_list(cards_path, &cards, &ignored);
    VEC_FOREACH(bus_id, &cards)
        text_add(&fingerprint, "%s\n", *bus_id);
    return text_take(&fingerprint);
}

/* The driver reuses ids at once, so the names alone would miss a slice that has been replaced by another. */
static void fingerprint_add_tree(struct text *fingerprint, const char *path)
{
    CLEANUP(strings_clear) strings names = {0};
    ERROR(not_a_directory);

    if (has_suffix(path, "/access") || directory_list(path, &names, &not_a_directory) < 0)
        fingerprint_add_file(fingerprint, path);
    else
        text_add(fingerprint, "%s\n", path);
    VEC_FOREACH(name, &names) {
        CLEANUP_FREE char *below = path_join(path, *name);

        fingerprint_add_tree(fingerprint, below);
    }
}

char *driver_root_slices_fingerprint(const char *root)
{
    CLEANUP_FREE char *path = root_system_file(root, "proc/driver/nvidia/capabilities");
    CLEANUP_FREE char *nodes = root_system_file(root, "dev/nvidia-caps");
    struct text fingerprint = {0};

    fingerprint_add_tree(&fingerprint, path);
    fingerprint_add_file(&fingerprint, nodes);
    return text_take(&fingerprint);
}

static bool covers_card(const char *fingerprint, const struct card *card)
{
    CLEANUP(strings_clear) strings traces = {0};

    strings_add(&traces, "/gpu%u/mig\n", card->minor);
    VEC_FOREACH(slice, &card->slices) {
        strings_add(&traces, "/gpu%u/mig/gi%u\n", card->minor, slice->id);
        VEC_FOREACH(instance, &slice->instances)
            strings_add(&traces, "/gpu%u/mig/gi%u/ci%u\n", card->minor, slice->id, instance->id);
    }
    VEC_FOREACH(trace, &traces)
        if (!strstr(fingerprint, *trace))
            return false;
    return true;
}

bool slices_fingerprint_covers(const char *fingerprint, const struct inventory *inventory)
{
    VEC_FOREACH(card, &inventory->cards)
        if (card->mig != MIG_UNSUPPORTED && !covers_card(fingerprint, card))
            return false;
    return true;
}
