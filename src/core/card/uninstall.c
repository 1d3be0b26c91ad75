#include "core/card/uninstall.h"

const struct field uninstall_state_fields[] = {
    FIELD(struct uninstall_state, request, "request"),
    FIELD(struct uninstall_state, done, "done"),
    FIELD_LIST(struct uninstall_state, failed, "failed", string_fields),
    FIELD_LIST(struct uninstall_state, kept, "kept", string_fields),
    {0},
};

void uninstall_state_clear(struct uninstall_state *state)
{
    fields_clear(uninstall_state_fields, state);
}
