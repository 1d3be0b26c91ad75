#include "tool/install.h"

#include "driver/own_version.h"
#include "driver/tree.h"
#include "tool/tool.h"

#include <elf.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct part {
    const char *start, *end;
};

#define EMBED(name)                                                                                          \
    __asm__(".pushsection .rodata\n.balign 8\n" #name "_start: .incbin \"" PARTS_DIR "/" #name               \
            ".part\"\n" #name "_end:\n.popsection");                                                         \
    extern const char name##_start[], name##_end[];                                                          \
    static const struct part name = {name##_start, name##_end}

EMBED(nvml);
EMBED(cuda);
EMBED(smi);
EMBED(mps_control);
EMBED(mps_server);
EMBED(modprobe);

const char *const layout_names[] = {"debian", "lib64", "gke", "talos", "talos-1.13", "bottlerocket", "wsl"};

static const struct layout {
    const char *libraries, *libraries_32, *programs;
    const char *data;        /* what is /usr/share elsewhere; NULL for a driver with no graphics */
    const char *loader_conf; /* the file that names `libraries` to the loader, or NULL */
    bool lacks_mps, lacks_modprobe;
} layouts[LAYOUT_COUNT] = {
    [LAYOUT_DEBIAN] = {"usr/lib/x86_64-linux-gnu", "usr/lib/i386-linux-gnu", "usr/bin", .data = "usr/share"},
    [LAYOUT_LIB64] = {"usr/lib64", "usr/lib", "usr/bin", .data = "usr/share"},
    [LAYOUT_GKE] = {"lib64", "lib", "bin", .lacks_modprobe = true},
    [LAYOUT_TALOS] = {"usr/local/glibc/usr/lib", NULL, "usr/local/bin", "usr/local/share",
                      "usr/local/glibc/etc/ld.so.conf", .lacks_modprobe = true},
    [LAYOUT_TALOS_1_13] = {"usr/local/lib", NULL, "usr/local/bin", "usr/local/share", "etc/ld.so.conf",
                           .lacks_modprobe = true},
    [LAYOUT_BOTTLEROCKET] = {"usr/lib/nvidia/tesla", NULL, "usr/libexec/nvidia/tesla/bin", NULL,
                             "etc/ld.so.conf.d/nvidia-ld.so.conf", .lacks_mps = true},
};

/* Vulkan, EGL and OpenCL find the driver through these. */
static const struct {
    const char *path, *content;
} vendor_files[] = {
    {"vulkan/icd.d/nvidia_icd.json", "{\"ICD\": {\"library_path\": \"libGLX_nvidia.so.0\"}}"},
    {"vulkan/implicit_layer.d/nvidia_layers.json", "{\"layer\": {\"library_path\": \"libGLX_nvidia.so.0\"}}"},
    {"glvnd/egl_vendor.d/10_nvidia.json", "{\"ICD\": {\"library_path\": \"libEGL_nvidia.so.0\"}}"},
    {"egl/egl_external_platform.d/15_nvidia_gbm.json",
     "{\"ICD\": {\"library_path\": \"libnvidia-egl-gbm.so.1\"}}"},
    {"nvidia/nvoptix.bin", "simulated"},
};

/* Those without a part do nothing. CUDA needs them beside libcuda, and not every SONAME ends in 1. */
static const struct library {
    const char *name, *soname;
    const struct part *part;
} libraries[] = {
    {"libnvidia-ml.so", "libnvidia-ml.so.1", &nvml},
    {"libcuda.so", "libcuda.so.1", &cuda},
    {"libnvidia-ptxjitcompiler.so", "libnvidia-ptxjitcompiler.so.1", NULL},
    {"libnvidia-nvvm.so", "libnvidia-nvvm.so.4", NULL},
    {"libnvidia-opencl.so", "libnvidia-opencl.so.1", NULL},
    {"libGLX_nvidia.so", "libGLX_nvidia.so.0", NULL},
    {"libEGL_nvidia.so", "libEGL_nvidia.so.0", NULL},
};

static const struct {
    const char *name;
    const struct part *part;
} programs[] = {
    {"nvidia-smi", &smi},
    {"nvidia-cuda-mps-control", &mps_control},
    {"nvidia-cuda-mps-server", &mps_server},
};

static void install_part(int root, const char *path, const struct part *part, const char *version)
{
    size_t size = (size_t)(part->end - part->start);
    CLEANUP(free_text) char *copy = malloc(size);
    char *mark =
        copy ? memmem(memcpy(copy, part->start, size), size, VERSION_MARK, strlen(VERSION_MARK)) : NULL;

    if (!mark)
        fail(1, "cannot stamp %s with its version", path);
    memcpy(mark + strlen(VERSION_MARK), version, VERSION_SIZE);
    written(tree_write(root, path, 0755, copy, size));
}

/* The least that is a shared library of ELF class `bits` with a SONAME. */
#define DEFINE_EMPTY_LIBRARY(bits, machine)                                                                  \
    static void install_empty_##bits(int root, const char *path, const char *soname)                         \
    {                                                                                                        \
        struct file {                                                                                        \
            Elf##bits##_Ehdr header;                                                                         \
            Elf##bits##_Phdr segments[3];                                                                    \
            Elf##bits##_Dyn dynamic[5];                                                                      \
            Elf##bits##_Sym symbol;                                                                          \
            char strings[64];                                                                                \
        } file = {                                                                                           \
            .header = {.e_ident = {ELFMAG0, 'E', 'L', 'F', ELFCLASS##bits, ELFDATA2LSB, EV_CURRENT},         \
                       .e_type = ET_DYN,                                                                     \
                       .e_machine = (machine),                                                               \
                       .e_version = EV_CURRENT,                                                              \
                       .e_phoff = offsetof(struct file, segments),                                           \
                       .e_ehsize = sizeof file.header,                                                       \
                       .e_phentsize = sizeof *file.segments,                                                 \
                       .e_phnum = COUNT_OF(file.segments)},                                                  \
            .segments = {{.p_type = PT_LOAD,                                                                 \
                          .p_flags = PF_R | PF_W,                                                            \
                          .p_filesz = sizeof file,                                                           \
                          .p_memsz = sizeof file,                                                            \
                          .p_align = 0x10000},                                                               \
                         {.p_type = PT_DYNAMIC,                                                              \
                          .p_flags = PF_R | PF_W,                                                            \
                          .p_offset = offsetof(struct file, dynamic),                                        \
                          .p_vaddr = offsetof(struct file, dynamic),                                         \
                          .p_filesz = sizeof file.dynamic,                                                   \
                          .p_memsz = sizeof file.dynamic},                                                   \
                         {.p_type = PT_GNU_STACK, .p_flags = PF_R | PF_W}},                                  \
            .dynamic = {{DT_SONAME, {1}},                                                                    \
                        {DT_STRTAB, {offsetof(struct file, strings)}},                                       \
                        {DT_STRSZ, {sizeof file.strings}},                                                   \
                        {DT_SYMTAB, {offsetof(struct file, symbol)}}},                                       \
        };                                                                                                   \
        format_into(file.strings + 1, sizeof file.strings - 1, "%s", soname);                                \
        written(tree_write(root, path, 0755, &file, sizeof file));                                           \
    }

DEFINE_EMPTY_LIBRARY(32, EM_386)
DEFINE_EMPTY_LIBRARY(64, ((const Elf64_Ehdr *)nvml.start)->e_machine)

static void install_library(int root, const struct layout *layout, const struct library *library,
                            const char *version)
{
    const char *file = FORMAT("%s.%s", library->name, version);
    const char *path = FORMAT("%s/%s", layout->libraries, file);

    if (library->part) {
        install_part(root, path, library->part, version);
        written(tree_symlink(root, FORMAT("%s/%s", layout->libraries, library->name), library->soname));
    } else {
        install_empty_64(root, path, library->soname);
    }
    written(tree_symlink(root, FORMAT("%s/%s", layout->libraries, library->soname), file));
    if (!layout->libraries_32)
        return;
    install_empty_32(root, FORMAT("%s/%s", layout->libraries_32, file), library->soname);
    written(tree_symlink(root, FORMAT("%s/%s", layout->libraries_32, library->soname), file));
}

static void install_vendor_files(int root, const struct layout *layout)
{
    for (size_t i = 0; i < COUNT_OF(vendor_files); i++)
        written(tree_print(root, FORMAT("%s/%s", layout->data, vendor_files[i].path), "%s\n",
                           vendor_files[i].content));
    written(tree_print(root, "etc/OpenCL/vendors/nvidia.icd", "libnvidia-opencl.so.1\n"));
    /* The EGL platform libraries have versions of their own. */
    install_empty_64(root, FORMAT("%s/libnvidia-egl-gbm.so.1.1.2", layout->libraries),
                     "libnvidia-egl-gbm.so.1");
}

/* On Bottlerocket, /usr and /lib are links into a sys-root. */
static void make_sys_root(int root)
{
    written(tree_make_parents(root, "x86_64-bottlerocket-linux-gnu/sys-root/usr/lib/"));
    written(tree_symlink(root, "usr", "x86_64-bottlerocket-linux-gnu/sys-root/usr"));
    written(tree_symlink(root, "lib", "x86_64-bottlerocket-linux-gnu/sys-root/usr/lib"));
    written(tree_print(root, "etc/ld.so.conf", "include ld.so.conf.d/*.conf\n"));
}

void install_wsl(int root, const struct state *state)
{
    written(tree_node(root, "dev/dxg", 0666, 10, 127));
    written(tree_print(root, "etc/ld.so.conf", "/usr/lib/wsl/lib\n"));
    install_empty_64(root, "usr/lib/wsl/lib/libdxcore.so", "libdxcore.so");
    install_part(root, "usr/lib/wsl/lib/libnvidia-ml.so.1", &nvml, state->files_version);
}

void install_driver(int root, const struct state *state)
{
    const struct layout *layout = &layouts[state->layout];
    const char *version = state->files_version;
    const char *store = FORMAT("lib/firmware/nvidia/%s/" STORE_FIRMWARE_NAME, version);

    if (state->layout == LAYOUT_BOTTLEROCKET)
        make_sys_root(root);
    if (layout->loader_conf)
        written(tree_print(root, layout->loader_conf, "/%s\n", layout->libraries));
    if (layout->data)
        install_vendor_files(root, layout);
    if (state->uvm_on_demand) {
        const char *path =
            layout->lacks_modprobe ? FORMAT("%s/nvidia-modprobe", layout->programs) : "sbin/modprobe";
        install_part(root, path, &modprobe, version);
    }
    written(tree_print(root, FORMAT("lib/firmware/nvidia/%s/gsp_tu10x.bin", version), "simulated\n"));
    if (!tree_has(root, store))
        written(linkat(root, STORE_PATH, root, store, 0));
    for (size_t i = 0; i < COUNT_OF(programs); i++)
        if (!layout->lacks_mps || programs[i].part == &smi)
            install_part(root, FORMAT("%s/%s", layout->programs, programs[i].name), programs[i].part,
                         version);
    for (size_t i = 0; i < COUNT_OF(libraries); i++)
        install_library(root, layout, &libraries[i], version);
}

void uninstall_driver(int root, const struct state *state, const char *version)
{
    const struct layout *layout = &layouts[state->layout];

    for (size_t i = 0; i < COUNT_OF(libraries); i++) {
        written(tree_remove(root, FORMAT("%s/%s.%s", layout->libraries, libraries[i].name, version)));
        if (layout->libraries_32)
            written(tree_remove(root, FORMAT("%s/%s.%s", layout->libraries_32, libraries[i].name, version)));
    }
    written(tree_remove(root, FORMAT("lib/firmware/nvidia/%s", version)));
}
