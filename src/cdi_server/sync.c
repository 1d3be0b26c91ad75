#include "cdi_server/server.h"

#include "cdi/runtime_refresh.h"
#include "cdi_server/blocked_readers.h"

/* A runtime's read may itself wait for the server. */
#define WATCHER_DEADLINE_MS (READER_DEADLINE_MS + 2000)

static int write_spec(const struct spec_source *source, const struct spec_dir *dir, char **spec,
                      struct error *err)
{
    if (spec_generate(source, spec, err) < 0)
        return -1;
    return file_replace(dir->spec, *spec, 0644, FILE_VOLATILE, err);
}

/* Opening the spec makes the server check the hardware, and blocks until it has. */
static int ask_server(const struct spec_dir *dir, char **spec, struct error *err)
{
    CLEANUP(text_clear) struct text content = {0}, problem = {0};
    int result = file_read(dir->spec, SPEC_SIZE_LIMIT, &content, err);
    ERROR(none);

    if (file_read(dir->problem, SPEC_SIZE_LIMIT, &problem, &none) == 0)
        return error_set(err, "the server could not check the spec: %s", problem.data);
    *spec = text_take(&content);
    return result;
}

int cdi_sync(const struct spec_source *source, const char *directory, struct error *err)
{
    CLEANUP(spec_dir_close) struct spec_dir dir = {0};
    CLEANUP_FREE char *spec = NULL;
    int locked = spec_dir_open(directory, &dir, err);

    if (locked == 0)
        spec_dir_end_turn(&dir);
    if (locked < 0 || (locked ? write_spec(source, &dir, &spec, err) : ask_server(&dir, &spec, err)) < 0 ||
        runtimes_refresh(&dir, spec, WATCHER_DEADLINE_MS, err) < 0)
        return -1;
    return spec_dir_check_conflicts(&dir, err);
}
