/* Driver roots laid out by hand, with libraries that are only ELF headers. */
#include "support/test.h"

#include "base/file.h"
#include "cdi/spec.h"
#include "gpu/driver_search.h"

#include <elf.h>
#include <fcntl.h>
#include <libgen.h>
#include <unistd.h>

#define VERSION "580.65.06"
#define DEBIAN_DIR "usr/lib/" MULTIARCH

static struct driver_root root = {.host_path = "/run/nvidia/driver"};
static struct driver_files files;

/* The path of `relative` in the root, once its directory is there. */
static char *place(const char *relative)
{
    char *path = path_join(root.path, relative);
    CLEANUP_FREE char *copy = xstrdup(path);
    ERROR(err);

    assert_ok(directory_make(dirname(copy), 0755, &err), &err);
    return path;
}

static void put(const char *relative, const void *data, size_t size)
{
    CLEANUP_FREE char *path = place(relative);
    CLEANUP(close_fd) int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0755);

    assert_int_equal(write(fd, data, size), size);
}

static void put_text(const char *relative, const char *text)
{
    put(relative, text, strlen(text));
}

static void put_link(const char *relative, const char *target)
{
    CLEANUP_FREE char *path = place(relative);

    assert_int_equal(symlink(target, path), 0);
}

static void put_elf(const char *relative, const char *soname, unsigned char class)
{
    struct image {
        Elf64_Ehdr header;
        Elf64_Phdr segments[2];
        Elf64_Dyn dynamic[3];
        char names[64];
    } image = {
        .segments = {{.p_type = PT_LOAD, .p_vaddr = 0x4000, .p_filesz = sizeof(image)},
                     {.p_type = PT_DYNAMIC, .p_offset = offsetof(struct image, dynamic)}},
        .dynamic = {{DT_SONAME, {1}}, {DT_STRTAB, {0x4000 + offsetof(struct image, names)}}},
    };
    CLEANUP(close_fd) int self = open("/proc/self/exe", O_RDONLY);

    assert_int_equal(read(self, &image.header, sizeof(image.header)), sizeof(image.header));
    image.header.e_ident[EI_CLASS] = class;
    image.header.e_type = ET_DYN;
    image.header.e_phoff = offsetof(struct image, segments);
    image.header.e_phnum = COUNT_OF(image.segments);
    memcpy(image.names + 1, soname, strlen(soname) + 1);
    put(relative, &image, sizeof(image));
}

static void put_library(const char *dir, const char *name, const char *soname)
{
    CLEANUP_FREE char *relative = xasprintf("%s/%s.so." VERSION, dir, name);

    put_elf(relative, soname, ELFCLASS64);
}

static void put_driver(const char *dir)
{
    put_library(dir, "libcuda", "libcuda.so.1");
    put_library(dir, "libnvidia-ml", "libnvidia-ml.so.1");
}

static int set_up(UNUSED void **state)
{
    static char path[sizeof("/tmp/gpucarve-root-XXXXXX")];

    root.path = mkdtemp(memcpy(path, "/tmp/gpucarve-root-XXXXXX", sizeof(path)));
    put_text("proc/devices",
             "Character devices:\n195 nvidia\n234 nvidia-caps-imex-channels\n235 nvidia-caps\n"
             "511 nvidia-uvm\n\nBlock devices:\n  7 loop\n");
    return 0;
}

static int tear_down(UNUSED void **state)
{
    ERROR(err);

    driver_files_clear(&files);
    return directory_remove(root.path, &err);
}

static void find(void)
{
    ERROR(err);

    driver_files_clear(&files);
    assert_ok(driver_files_find(&root, VERSION, 0, &files, &err), &err);
}

/* The path below the host's root of what is mounted there, or "nothing". */
static const char *mounted_at(const char *container_path)
{
    VEC_FOREACH(mount, &files.mounts)
        if (streq(mount->container_path, container_path))
            return after_prefix(mount->host_path, "/run/nvidia/driver/");
    return "nothing";
}

TEST(libraries_are_mounted_under_their_sonames_wherever_a_loader_looks)
{
    put_driver("usr/lib64");
    put_library("usr/lib64", "libnvidia-nvvm", "libnvidia-nvvm.so.4");
    put_library("usr/lib64/vdpau", "libvdpau_nvidia", "libvdpau_nvidia.so.1");
    put_elf("usr/lib64/libnvidia-nvvm70.so.4", "libnvidia-nvvm70.so.4", ELFCLASS64);
    put_elf("usr/lib64/libnvidia-cfg.so.570.86.15", "libnvidia-cfg.so.1", ELFCLASS64);
    find();

    assert_string_equal(mounted_at("/usr/lib64/libcuda.so.1"), "usr/lib64/libcuda.so." VERSION);
    assert_string_equal(mounted_at("/" DEBIAN_DIR "/libcuda.so.1"), "usr/lib64/libcuda.so." VERSION);
    assert_string_equal(mounted_at("/usr/local/nvidia/lib64/libcuda.so"), "usr/lib64/libcuda.so." VERSION);
    assert_string_equal(mounted_at("/usr/lib64/libnvidia-nvvm.so.4"), "usr/lib64/libnvidia-nvvm.so." VERSION);
    assert_string_equal(mounted_at("/usr/lib64/libnvidia-nvvm70.so.4"), "usr/lib64/libnvidia-nvvm70.so.4");
    assert_contains(mounted_at("/usr/lib64/vdpau/libvdpau_nvidia.so.1"), "vdpau/libvdpau_nvidia.so." VERSION);
    assert_string_equal(mounted_at("/usr/lib64/libnvidia-cfg.so.1"), "nothing");
}

TEST(copies_for_32_bit_programs_are_passed_over)
{
    put_elf("usr/lib64/libcuda.so." VERSION, "libcuda.so.1", ELFCLASS32);
    put_elf("usr/lib64/libnvidia-ml.so.1", "libnvidia-ml.so.1", ELFCLASS32);
    put_driver(DEBIAN_DIR);
    find();

    assert_string_equal(mounted_at("/usr/lib64/libcuda.so.1"), DEBIAN_DIR "/libcuda.so." VERSION);
    assert_null(driver_root_nvml(root.path));
}

TEST(debians_alternatives_are_followed_inside_the_root)
{
    put_driver(DEBIAN_DIR "/nvidia/current");
    put_link(DEBIAN_DIR "/libnvidia-ml.so.1", "/etc/alternatives/nvml");
    put_link("etc/alternatives/nvml", "/lib/" MULTIARCH "/nvidia/current/libnvidia-ml.so." VERSION);
    put_link("lib", "usr/lib");
    put_text("usr/lib/nvidia/current/nvidia-smi", "");
    put_link("usr/bin/nvidia-smi", "../../../../../usr/lib/nvidia/current/nvidia-smi");
    put_text("usr/lib/firmware/nvidia/" VERSION "/gsp_ga10x.bin", "");
    find();

    assert_string_equal(mounted_at("/usr/lib64/libcuda.so.1"),
                        DEBIAN_DIR "/nvidia/current/libcuda.so." VERSION);
    assert_string_equal(mounted_at("/usr/bin/nvidia-smi"), "usr/lib/nvidia/current/nvidia-smi");
    assert_contains(mounted_at("/lib/firmware/nvidia/" VERSION "/gsp_ga10x.bin"), "usr/lib/firmware/");
}

TEST(gkes_root_has_its_own_layout_and_uses_the_hosts_nodes)
{
    put_driver("lib64");
    put_text("bin/nvidia-smi", "");
    put_text("firmware/nvidia/" VERSION "/gsp_tu10x.bin", "");
    find();

    assert_string_equal(mounted_at("/usr/bin/nvidia-smi"), "bin/nvidia-smi");
    assert_contains(mounted_at("/lib/firmware/nvidia/" VERSION "/gsp_tu10x.bin"), "firmware/");
    assert_string_equal(files.host_dev, "/dev");
}

TEST(broken_files_and_links_are_passed_over)
{
    put_driver("usr/lib64");
    put_text("usr/lib64/libshort.so." VERSION, "\177ELF");
    put_link("usr/lib64/libloop.so." VERSION, "libloop.so." VERSION);
    put_link("usr/lib64/libgone.so." VERSION, "/nowhere");
    find();
    assert_int_equal(files.mounts.count, 4 * 3);

    put_library("usr/lib64", "libodd", "../../../etc/passwd");
    find();
    assert_string_equal(mounted_at("/usr/lib64/libodd.so." VERSION), "usr/lib64/libodd.so." VERSION);
}

TEST(what_cuda_cannot_do_without_is_named)
{
    ERROR(err);

    put_library("usr/lib64", "libnvidia-ml", "libnvidia-ml.so.1");
    assert_int_equal(driver_files_find(&root, VERSION, 0, &files, &err), -1);
    assert_contains(err.message, "/run/nvidia/driver has no 64-bit libcuda.so.1 of driver " VERSION);

    put_driver("usr/lib64");
    put_text("proc/devices", "Character devices:\n195 nvidia\n\nBlock devices:\n  7 nvidia-uvm\n");
    assert_int_equal(driver_files_find(&root, VERSION, 0, &files, &err), -1);
    assert_contains(err.message, "modprobe nvidia-uvm");
}

TEST(files_are_current_until_they_go_or_a_socket_or_a_major_changes)
{
    CLEANUP_FREE char *libraries = path_join(root.path, "usr/lib64");
    ERROR(err);

    put_driver("usr/lib64");
    find();
    assert_true(driver_files_current(&root, &files));

    put_text("run/nvidia-persistenced/socket", "");
    assert_false(driver_files_current(&root, &files));
    find();
    assert_string_equal(mounted_at("/run/nvidia-persistenced/socket"), "run/nvidia-persistenced/socket");

    put_text("proc/devices", "Character devices:\n510 nvidia-uvm\n");
    assert_false(driver_files_current(&root, &files));
    find();

    assert_ok(directory_remove(libraries, &err), &err);
    assert_false(driver_files_current(&root, &files));
}

TEST(a_slice_gets_its_nodes_by_number_though_the_host_has_none)
{
    json_auto_t *edits = json_object();
    const struct card card = {.index = 0, .minor = 3};

    put_driver("usr/lib64");
    find();
    for (int twice = 0; twice < 2; twice++)
        cdi_edit_slice(edits, &files, &card, &(struct slice){.id = 3}, &(struct compute_instance){.id = 3});

    CLEANUP_FREE char *text = json_print(json_object_get(edits, "deviceNodes"));

    assert_string_equal(
        text, "[{\"major\":195,\"minor\":3,\"path\":\"/dev/nvidia3\",\"type\":\"c\"},"
              "{\"major\":235,\"minor\":435,\"path\":\"/dev/nvidia-caps/nvidia-cap435\",\"type\":\"c\"},"
              "{\"major\":235,\"minor\":439,\"path\":\"/dev/nvidia-caps/nvidia-cap439\",\"type\":\"c\"}]");
}

#define IN_ROOT(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_ROOT(libraries_are_mounted_under_their_sonames_wherever_a_loader_looks),
        IN_ROOT(copies_for_32_bit_programs_are_passed_over),
        IN_ROOT(debians_alternatives_are_followed_inside_the_root),
        IN_ROOT(gkes_root_has_its_own_layout_and_uses_the_hosts_nodes),
        IN_ROOT(broken_files_and_links_are_passed_over),
        IN_ROOT(what_cuda_cannot_do_without_is_named),
        IN_ROOT(files_are_current_until_they_go_or_a_socket_or_a_major_changes),
        IN_ROOT(a_slice_gets_its_nodes_by_number_though_the_host_has_none),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
