/* A ResourceSlice that is rebuilt from its outline, compared with the one that was published. */
#include "core/cluster/slice_outline.h"
#include "core/cluster/trimmed_objects.h"
#include "core/dra/resource_slices.h"
#include "support/offering.h"
#include "support/quoted.h"
#include "support/test.h"

#define GPUS "h100-80gb:3,l4:2,t4:1"
#define POLICY "cards: [{match: {product: T4}, timeSlicing: {replicas: 4}}]"

static json_t *publish(const char *node, const struct offering *offering, enum pool_layout layout)
{
    json_t *objects = pool_resource_slices(node, &offering->catalog, layout);

    JSON_FOREACH(object, objects) {
        json_object_set_new(json_at(object, "spec.pool"), "generation", json_integer(*node));
        slice_outline_annotate(object);
    }
    return objects;
}

TEST(an_outline_and_a_like_node_give_all_that_the_resource_slice_does)
{
    static const enum pool_layout layouts[] = {POOL_PLAIN, POOL_COMBINED, POOL_SPLIT};
    CLEANUP(offering_clear) struct offering one = offering_of(GPUS, POLICY, true);
    CLEANUP(offering_clear) struct offering other = offering_of(GPUS, POLICY, true);

    /* What pods hold changes the room that devices publish, and no shape. */
    other.catalog.room = true;
    offering_find(&other, "gpu-0")->held = true;
    VEC_FOREACH(card, &other.inventory.cards)
        card->uuid[strlen("GPU-")] = 'x';
    for (size_t i = 0; i < COUNT_OF(layouts); i++) {
        json_auto_t *models = publish("one", &one, layouts[i]), *objects = publish("two", &other, layouts[i]);

        assert_true(json_array_size(objects) > 0);
        for (size_t at = 0; at < json_array_size(objects); at++) {
            json_auto_t *model = trim_resource_slice(json_array_get(models, at)), *shape = slice_shape(model);
            json_auto_t *expected = trim_resource_slice(json_array_get(objects, at));
            json_auto_t *outline = trim_slice_outline(json_array_get(objects, at));
            json_auto_t *rebuilt = slice_from_outline(outline, model);

            assert_true(json_equal(json_at(outline, "shape"), shape));
            assert_true(json_equal(rebuilt, expected));
            assert_false(json_equal(model, expected));
        }
    }
}

static json_t *first_shape(const struct offering *offering)
{
    json_auto_t *objects = publish("node", offering, POOL_COMBINED);
    json_auto_t *outline = trim_slice_outline(json_array_get(objects, 0));

    return json_incref(json_at(outline, "shape"));
}

TEST(a_closed_offer_changes_the_shape)
{
    CLEANUP(offering_clear) struct offering offering = offering_of(GPUS, POLICY, true);
    json_auto_t *open = first_shape(&offering);

    offering_find(&offering, "gpu-0")->closed = "drained";

    json_auto_t *closed = first_shape(&offering);

    assert_true(json_is_string(open) && json_is_string(closed) && !json_equal(open, closed));
}

TEST(an_outline_that_is_copied_damaged_or_on_an_edited_object_is_not_believed)
{
    static const char *const changes[] = {
        "{'name': 'copy'}",
        "{'managedFields': [{'manager': 'gpucarve'}, {'manager': 'kubectl-edit'}]}",
        "{'annotations': {'gpucarve.io/outline': '[1'}}",
        "{'annotations': {'gpucarve.io/outline': '{}'}}",
        "{'annotations': null}",
    };
    CLEANUP(offering_clear) struct offering offering = offering_of("l4:1", POLICY, true);

    for (size_t i = 0; i < COUNT_OF(changes); i++) {
        json_auto_t *objects = publish("node", &offering, POOL_COMBINED);
        json_t *object = json_array_get(objects, 0);

        json_object_update_new(json_at(object, "metadata"), quoted("%s", changes[i]));

        json_auto_t *outline = trim_slice_outline(object);

        assert_int_equal(json_object_size(outline), 1);
        assert_string_equal(json_string_at(outline, "name"), json_string_at(object, "metadata.name"));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_outline_and_a_like_node_give_all_that_the_resource_slice_does),
        cmocka_unit_test(a_closed_offer_changes_the_shape),
        cmocka_unit_test(an_outline_that_is_copied_damaged_or_on_an_edited_object_is_not_believed),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
