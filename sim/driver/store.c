#include "driver/store.h"

#include "driver/capability.h"
#include "driver/lend.h"
#include "driver/own_version.h"
#include "driver/tree.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <linux/futex.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define MAGIC "gpucarve-sim 1"

struct file {
    char magic[16];
    uint32_t state_size;
    atomic_uint generation;
    uint32_t stale; /* by slot: the cards whose files may not match the state */
    struct state copies[2];
};

static char loaded_from[PATH_MAX];

static struct {
    char root[PATH_MAX], path[PATH_MAX];
    bool in_container;
    const struct file *file;
    ino_t inode;
} store;

/* At load time, because an upgrade may remove the file later. */
__attribute__((constructor)) static void remember_origin(void)
{
    struct link_map *map;
    Dl_info info;

    if (dladdr1(loaded_from, &info, (void **)&map, RTLD_DL_LINKMAP) &&
        !realpath(*map->l_name ? map->l_name : "/proc/self/exe", loaded_from))
        *loaded_from = '\0';
}

int store_create(int root, const struct state *state)
{
    struct file file = {.magic = MAGIC, .state_size = sizeof *state, .copies = {*state}};

    if (tree_make_parents(root, STORE_PATH) < 0)
        return -1;
    return tree_write(root, STORE_PATH, 0644, &file, sizeof file);
}

/* An earlier mapping stays, since another thread may be reading it. */
static int map_file(const char *root, const char *relative, bool in_container)
{
    char path[PATH_MAX];
    struct stat info;

    format_into(path, sizeof path, "%s/%s", root, relative);
    CLEANUP(close_fd) int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &info) < 0)
        return -1;
    if (store.file && store.inode == info.st_ino)
        return 0;

    struct file *file = mmap(NULL, sizeof *file, PROT_READ, MAP_SHARED, fd, 0);
    if (file == MAP_FAILED)
        return -1;
    if ((size_t)info.st_size < sizeof *file || memcmp(file->magic, MAGIC, sizeof MAGIC) != 0 ||
        file->state_size != sizeof(struct state)) {
        munmap(file, sizeof *file);
        errno = EMEDIUMTYPE;
        return -1;
    }
    format_into(store.root, sizeof store.root, "%s", root);
    memcpy(store.path, path, sizeof path);
    store.in_container = in_container;
    store.inode = info.st_ino;
    store.file = file;
    return 0;
}

int store_open(const char *root)
{
    char resolved[PATH_MAX];

    return realpath(root, resolved) ? map_file(resolved, STORE_PATH, false) : -1;
}

int store_find(void)
{
    char root[PATH_MAX];

    memcpy(root, loaded_from, sizeof root);
    for (char *slash; (slash = strrchr(root, '/'));) {
        *slash = '\0';
        if (map_file(root, STORE_PATH, false) == 0)
            return 0;
    }
    return map_file("", FORMAT("lib/firmware/nvidia/%s/" STORE_FIRMWARE_NAME, own_version()), true);
}

bool store_in_container(void)
{
    return store.in_container;
}

bool store_is_removed(void)
{
    struct stat info;

    return stat(store.path, &info) < 0 || info.st_ino != store.inode;
}

const char *store_root(void)
{
    return store.root;
}

int store_open_root(void)
{
    return open(*store.root ? store.root : "/", O_PATH | O_DIRECTORY | O_CLOEXEC);
}

int store_open_file(int flags)
{
    return open(store.path, flags | O_CLOEXEC);
}

unsigned store_read(struct state *out)
{
    for (;;) {
        unsigned generation = store.file->generation;
        memcpy(out, &store.file->copies[generation % 2], sizeof *out);
        atomic_thread_fence(memory_order_acquire);
        if (generation == store.file->generation)
            return generation;
    }
}

void store_wait(unsigned generation, unsigned ms)
{
    /* A writer can be killed before it wakes anyone, so no wait is long. */
    struct timespec timeout = {.tv_nsec = (ms < 999 ? ms : 999) * 1000000L};

    syscall(SYS_futex, &store.file->generation, FUTEX_WAIT, generation, &timeout, NULL, 0);
}

int store_begin(struct transaction *transaction, bool writable, struct state *out)
{
    *transaction = (struct transaction){
        .fd = store_open_file(writable ? O_RDWR : O_RDONLY), .lender = -1, .writable = writable};
    if (transaction->fd < 0 && writable)
        transaction->fd = lend_borrow(&transaction->lender);
    if (transaction->fd < 0)
        return -1;
    /* Unlike a record lock, flock can be exclusive on a file that is open only for reading. */
    while (flock(transaction->fd, LOCK_EX) < 0)
        if (errno != EINTR)
            return -1;
    store_read(out);
    return 0;
}

static int put(const struct transaction *transaction, size_t offset, const void *data, size_t size)
{
    return pwrite(transaction->fd, data, size, (off_t)offset) == (ssize_t)size ? 0 : -1;
}

static int update_files(const struct transaction *transaction, const struct state *state)
{
    uint32_t stale = store.file->stale, none = 0;

    if (!stale || store.in_container || transaction->lender >= 0)
        return 0;
    CLEANUP(close_fd) int root = store_open_root();
    for (int slot = 0; slot < MAX_CARDS; slot++)
        if (stale >> slot & 1 && state->cards[slot].present && state->loaded &&
            capabilities_update(root, state, slot) < 0)
            return -1;
    return put(transaction, offsetof(struct file, stale), &none, sizeof none);
}

int store_commit(const struct transaction *transaction, const struct state *state)
{
    unsigned next = store.file->generation + 1;
    const struct state *old = &store.file->copies[(next - 1) % 2];
    uint32_t stale = store.file->stale;

    /* States are only ever copied whole, so their padding is equal too. */
    if (memcmp((const char *)old, (const char *)state, sizeof *state) != 0) {
        for (int slot = 0; slot < MAX_CARDS; slot++)
            if (memcmp(old->cards[slot].gis, state->cards[slot].gis, sizeof old->cards[slot].gis) != 0)
                stale |= 1U << slot;
        if (put(transaction, offsetof(struct file, stale), &stale, sizeof stale) < 0 ||
            put(transaction, offsetof(struct file, copies) + next % 2 * sizeof *state, state, sizeof *state) <
                0 ||
            put(transaction, offsetof(struct file, generation), &next, sizeof next) < 0)
            return -1;
        syscall(SYS_futex, &store.file->generation, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
    }
    return update_files(transaction, state);
}

void store_end(struct transaction *transaction)
{
    /* Closing alone would leave the lock with a child that was forked meanwhile. */
    if (transaction->fd >= 0)
        flock(transaction->fd, LOCK_UN);
    close_fd(&transaction->fd);
    lend_return(&transaction->lender);
}

void store_repair(void)
{
    struct state state;
    TURN(transaction);

    if (store.file->stale && access(store.path, W_OK) == 0 && store_begin(&transaction, true, &state) == 0)
        update_files(&transaction, &state);
}

int store_log_add(const struct transaction *transaction, const char *line)
{
    off_t end = lseek(transaction->fd, 0, SEEK_END);

    return end < 0 ? -1 : put(transaction, (size_t)end, line, strlen(line));
}

int store_log_clear(const struct transaction *transaction)
{
    return ftruncate(transaction->fd, sizeof(struct file));
}

int store_log_print(int fd)
{
    char block[4096];
    ssize_t size;

    for (off_t at = sizeof(struct file); (size = pread(fd, block, sizeof block, at)) > 0; at += size)
        fwrite(block, 1, (size_t)size, stdout);
    return (int)size;
}
