#include "gpu/loader_dirs.h"

#include "base/file.h"
#include "gpu/root_path.h"

#include <fnmatch.h>
#include <libgen.h>

#define CACHE_SIZE_MAX (16 << 20)
#define CONF_SIZE_MAX (1 << 20)
#define CONF_FILES_MAX 1024

/* An ld.so.cache is a header, entries, and strings. Offsets count from the header's start. */
#define CACHE_MAGIC "glibc-ld.so.cache1.1"
#define CACHE_COUNT_AT 20
#define CACHE_HEADER_SIZE 48
#define CACHE_ENTRY_SIZE 24
#define ENTRY_NAME_AT 4
#define ENTRY_PATH_AT 8

/* Talos before 1.13 has a glibc of its own for the driver. */
static const char *const etc_dirs[] = {"etc", "usr/local/glibc/etc"};

static bool read_in_root(const char *root, const char *relative, size_t limit, struct text *out)
{
    CLEANUP_FREE char *path = root_resolve(root, relative);
    ERROR(ignored);

    return path && file_read(path, limit, out, &ignored) == 0;
}

static uint32_t word_at(const char *bytes)
{
    uint32_t word;

    memcpy(&word, bytes, sizeof(word));
    return word;
}

static void add_from_cache(const char *root, const char *relative, strings *dirs)
{
    CLEANUP(text_clear) struct text file = {0};

    if (!read_in_root(root, relative, CACHE_SIZE_MAX, &file))
        return;

    /* A table in the format of glibc 2.1 may come first. */
    const char *cache = memmem(file.data, file.length, CACHE_MAGIC, strlen(CACHE_MAGIC));
    size_t size = cache ? file.length - (size_t)(cache - file.data) : 0;

    if (size < CACHE_HEADER_SIZE)
        return;

    size_t count = word_at(cache + CACHE_COUNT_AT);

    for (size_t i = 0; i < count && i < (size - CACHE_HEADER_SIZE) / CACHE_ENTRY_SIZE; i++) {
        const char *entry = cache + CACHE_HEADER_SIZE + i * CACHE_ENTRY_SIZE;
        uint32_t name = word_at(entry + ENTRY_NAME_AT), path = word_at(entry + ENTRY_PATH_AT);

        if (name < size && path < size &&
            (after_prefix(cache + name, "libnvidia-ml.so") || after_prefix(cache + name, "libcuda.so"))) {
            CLEANUP_FREE char *copy = xstrdup(cache + path);

            strings_add_once(dirs, dirname(copy));
        }
    }
}

/* Adds the files that an "include" line of `conf` names. Only the last part of the pattern may be a glob. */
static void add_included(const char *root, const char *conf, const char *pattern, strings *files)
{
    CLEANUP_FREE char *conf_copy = xstrdup(conf);
    CLEANUP_FREE char *whole = *pattern == '/' ? xstrdup(pattern) : path_join(dirname(conf_copy), pattern);
    CLEANUP_FREE char *glob = xstrdup(strrchr(whole, '/') + 1);
    const char *relative = dirname(whole);
    CLEANUP_FREE char *dir = root_resolve(root, relative);
    CLEANUP(strings_clear) strings names = directory_names(dir);

    VEC_FOREACH(name, &names) {
        CLEANUP_FREE char *file = path_join(relative, *name);

        if (fnmatch(glob, *name, FNM_PERIOD) == 0 && files->count < CONF_FILES_MAX)
            strings_add_once(files, file);
    }
}

static void add_from_conf(const char *root, const char *conf, strings *files, strings *dirs)
{
    CLEANUP(text_clear) struct text content = {0};

    if (!read_in_root(root, conf, CONF_SIZE_MAX, &content))
        return;

    CLEANUP(strings_clear) strings lines = strings_split(content.data, "\n");

    VEC_FOREACH(line, &lines) {
        *strchrnul(*line, '#') = '\0';

        CLEANUP(strings_clear) strings words = strings_split(*line, " \t\r");

        if (words.count && streq(words.items[0], "include"))
            for (size_t i = 1; i < words.count; i++)
                add_included(root, conf, words.items[i], files);
        else if (words.count && *words.items[0] == '/')
            strings_add_once(dirs, words.items[0]);
    }
}

strings loader_dirs(const char *root)
{
    CLEANUP(strings_clear) strings confs = {0};
    strings dirs = {0};

    for (size_t i = 0; i < COUNT_OF(etc_dirs); i++) {
        CLEANUP_FREE char *cache = path_join(etc_dirs[i], "ld.so.cache");

        add_from_cache(root, cache, &dirs);
        strings_add(&confs, "/%s/ld.so.conf", etc_dirs[i]);
    }
    /* Includes make the list grow. */
    for (size_t i = 0; i < confs.count; i++)
        add_from_conf(root, confs.items[i], &confs, &dirs);
    return dirs;
}
