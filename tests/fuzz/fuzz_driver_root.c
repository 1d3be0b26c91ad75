/* What is read from a driver root: /proc/devices, the module's version, the loader's files, and the headers
 * of libraries. */
#include "base/file.h"
#include "gpu/driver_search.h"
#include "gpu/elf.h"
#include "support/fuzz.h"

#include <elf.h>

#ifdef __x86_64__
#define THIS_MACHINE EM_X86_64
#else
#define THIS_MACHINE EM_AARCH64
#endif

/* The least of a library, so that no seed need be binary or belong to one machine. */
struct library {
    Elf64_Ehdr header;
    Elf64_Phdr load, dynamic;
    Elf64_Dyn entries[3];
    char names[32];
};

static struct library library_named(const char *soname)
{
    struct library library = {
        .header = {.e_ident = ELFMAG,
                   .e_type = ET_DYN,
                   .e_machine = THIS_MACHINE,
                   .e_phoff = offsetof(struct library, load),
                   .e_phnum = 2},
        .load = {.p_type = PT_LOAD, .p_filesz = sizeof(library)},
        .dynamic = {.p_type = PT_DYNAMIC, .p_offset = offsetof(struct library, entries)},
        .entries = {{DT_STRTAB, {offsetof(struct library, names)}}, {DT_SONAME, {1}}},
    };

    library.header.e_ident[EI_CLASS] = ELFCLASS64;
    memcpy(library.names + 1, soname, strlen(soname) + 1);
    return library;
}

/* Each pair of bytes is a position in the library, and what to put there. */
static void try_library(const uint8_t *data, size_t size)
{
    CLEANUP_FREE char *path = path_join(scratch_dir(), "damaged.so"), *soname = NULL;
    struct library library = library_named("libdamaged.so.1");

    for (size_t i = 0; i + 1 < size; i += 2)
        ((uint8_t *)&library)[data[i] % sizeof(library)] = data[i + 1];
    scratch_write("damaged.so", &library, sizeof(library));
    elf_read_library(path, &soname);
    REQUIRE(!soname || is_plain_name(soname));
}

static void try_proc(const uint8_t *data, size_t size)
{
    struct library cuda = library_named("libcuda.so.1"), nvml = library_named("libnvidia-ml.so.1");
    struct driver_root root = {.path = scratch_dir(), .host_path = "/"};
    CLEANUP(driver_files_clear) struct driver_files files = {0};
    ERROR(err);

    scratch_write("usr/lib64/libcuda.so.1", &cuda, sizeof(cuda));
    scratch_write("usr/lib64/libnvidia-ml.so.1", &nvml, sizeof(nvml));
    scratch_write("dev/nvidiactl", "", 0);
    scratch_write("proc/driver/nvidia/gpus/0000:65:00.0/information", "", 0);
    scratch_write("proc/devices", data, size);
    scratch_write("proc/driver/nvidia/version", data, size);
    scratch_write("etc/ld.so.conf", data, size);
    scratch_write("etc/ld.so.cache", data, size);
    free(driver_root_fingerprint(root.path));
    if (driver_files_find(&root, "1", 0, &files, &err) < 0)
        REQUIRE(strstr(err.message, "nvidia-uvm"));
    else
        REQUIRE(files.capability_major <= UINT16_MAX && driver_files_current(&root, &files));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    (size && *data == 'C' ? try_proc : try_library)(data, size);
    return 0;
}
