#include "core/request/container_request.h"
#include "core/request/resource_names.h"
#include "support/test.h"

#include <inttypes.h>

struct example {
    const char *limits, *annotations; /* "key=value ...", less nvidia.com/ and gpucarve.io/ */
    const char *outcome;
};

static json_t *map_of(const char *prefix, const char *pairs)
{
    CLEANUP(strings_clear) strings words = strings_split(pairs, " ");
    json_t *map = json_object();

    VEC_FOREACH(word, &words) {
        const char *value = strchr(*word, '=') + 1;
        CLEANUP_FREE char *key = xasprintf("%s%.*s", prefix, (int)(value - 1 - *word), *word);

        json_object_set_new(map, key, json_string(value));
    }
    return map;
}

static void describe_size(struct text *text, const struct size *size)
{
    static const char *const units[MEASURE_COUNT] = {"Mi", "%", "ppm"};

    for (int measure = 0; measure < MEASURE_COUNT; measure++)
        if (size->of[measure])
            text_add(text, " %" PRIu64 "%s", size->of[measure], units[measure]);
}

/* The requests and the warnings, or the refusal. */
static char *outcome_of(const struct example *example)
{
    static const char *const isolations[] = {"", " hardware", " mps"};
    json_auto_t *limits = map_of(RESOURCE_PREFIX, example->limits);
    json_auto_t *given = map_of(KEY_PREFIX, example->annotations);
    CLEANUP(request_annotations_clear) struct request_annotations annotations = {0};
    CLEANUP(container_request_clear) struct container_request asked = {0};
    CLEANUP(strings_clear) strings warnings = {0};
    struct text text = {0};
    ERROR(err);

    if (request_annotations_read(given, &annotations, &err) < 0 ||
        container_request_read(limits, &annotations, &asked, &warnings, &err) < 0)
        return xasprintf("refused: %s", err.message);
    VEC_FOREACH(request, &asked.wanted) {
        text_join(&text, ", ", "%u %s", request->count,
                  after_prefix(request->resource_name, RESOURCE_PREFIX));
        describe_size(&text, &request->size);
        text_add(&text, "%s", isolations[request->isolation]);
    }
    if (size_is_set(&asked.own))
        text_add(&text, ", own");
    describe_size(&text, &asked.own);
    VEC_FOREACH(warning, &warnings)
        text_add(&text, "! %s", *warning);
    return text_take(&text);
}

TEST(every_spelling_has_its_documented_meaning)
{
    static const struct example examples[] = {
        {"gpu=2", "", "2 gpu"},
        {"gpu=8 gpu_memory=40Gi", "", "8 gpu 40960Mi"},
        {"gpu_memory=4G", "", "1 gpu 3815Mi"},
        {"gpu_memory=256Mi", "", "1 gpu 256Mi"},
        {"gpumem=4k gpucores=30", "", "1 gpu 4000Mi 30%"},
        {"gpumem=4096 gpu_memory=4Gi", "", "1 gpu 4096Mi"},
        {"gpumem-percentage=25", "fraction=1/4", "1 gpu 250000ppm"},
        {"gpu-10gb=3", "", "3 gpu 10240Mi"},
        {"gpu-10gb=2 rtx-3090=2", "", "2 rtx-3090 10240Mi"},
        {"mig-3g.40gb=2 gpu=1", "", "1 gpu, 2 mig-3g.40gb"},
        {"gpu=1 gpu_memory=5Gi mig-1g.5gb=1", "", "1 mig-1g.5gb, 1 gpu 5120Mi"},
        {"mig-1g.10gb.shared=2", "isolation=mps", "2 mig-1g.10gb.shared mps"},
        {"gpu_memory=1Gi", "isolation=hardware", "1 gpu 1024Mi hardware"},
        {"", "fraction=0.25", "1 gpu 250000ppm"},
        {"", "fraction=.3333333333", "1 gpu 333333ppm"},
        {"gpu=2", "fraction=1/3", "2 gpu 333333ppm"},
        {"", "fraction=1", "1 gpu 1000000ppm"},
        {"", "group=a", "1 gpu"},
        {"gpu_memory=4Gi gpucores=20", "group=a group-memory=30Gi", "1 gpu 30720Mi, own 4096Mi 20%"},
        {"gpu=0", "", ""},
        {"gpumem=0", "", ""},
        {"gpu=0", "group=a", ""},
        {"gpu=1 gpumem=0 mig-1g.5gb=0", "", "1 gpu"},
        {"gpu=0 gpu-10gb=1", "", "1 gpu 10240Mi"},
    };

    for (size_t i = 0; i < COUNT_OF(examples); i++) {
        CLEANUP_FREE char *outcome = outcome_of(&examples[i]);

        assert_string_equal(outcome, examples[i].outcome);
    }
}

static void check_parts(const struct example *examples, size_t count, const char *mark)
{
    for (size_t i = 0; i < count; i++) {
        CLEANUP_FREE char *outcome = outcome_of(&examples[i]);

        assert_contains(outcome, mark);
        assert_contains(outcome, examples[i].outcome);
    }
}

TEST(refusals_give_the_cause_and_a_mend)
{
    static const struct example examples[] = {
        {"gpu_memory=4096", "",
         "4096 bytes, and the smallest piece is 256Mi\n  give a unit, as in \"4096Mi\""},
        {"gpu_memory=40", "", "\"40Gi\""},
        {"gpu_memory=255Mi", "", "256Mi or more"},
        {"gpumem=4Gi", "", "write \"nvidia.com/gpu_memory: 4Gi\""},
        {"gpumem=8", "", "\"nvidia.com/gpu_memory: 8Gi\""},
        {"gpucores=101", "", "at most 100"},
        {"gpu=500m", "", "not a whole number"},
        {"gpu=-1", "", "negative"},
        {"gpu=33", "", "at most 32"},
        {"gpu=20 mig-1g.5gb=13", "", "add up"},
        {"gpu.shared=5", "", "at most 4"},
        {"gpu-memory=40Gi", "", "slip for nvidia.com/gpu_memory"},
        {"gpu_memory=4Gi gpumem=4k", "",
         "\"nvidia.com/gpu_memory: 4Gi\" and \"nvidia.com/gpumem: 4k\" disagree"},
        {"gpu-10gb=1 gpu-20gb=1", "", "disagree"},
        {"gpu-10gb=2 gpu=1", "", "disagree"},
        {"gpumem-percentage=50", "fraction=1/4", "disagree"},
        {"gpu_memory=4Gi", "fraction=1/4", "both give the memory"},
        {"mig-1g.5gb=1 gpu_memory=4Gi", "", "a size of its own"},
        {"gpu=2 gpu_memory=4Gi", "isolation=mps", "several pieces"},
        {"gpu=1 gpu_memory=4Gi mig-1g.5gb=1", "isolation=mps", "several GPU requests"},
        {"gpu.shared=1", "isolation=hardware", "is a share"},
        {"gpu=1", "isolation=mig", "\"hardware\" or \"mps\""},
        {"gpu=1", "prodcut=A100", "write gpucarve.io/product"},
        {"gpu=1", "colour=red", "fraction, product"},
        {"gpu=1", "product=,", "names no model"},
        {"gpu=1", "uuid=GPU-5c3b", "not the UUID"},
        {"gpu=1", "driver-version=>4.6.0.1", "not a comparison"},
        {"gpu=1", "driver-version=>460.", "not a comparison"},
        {"", "fraction=0", "above 0"},
        {"", "fraction=5/4", "at most 1"},
        {"", "fraction=1/0", "not a fraction"},
        {"", "fraction=25%", "not a fraction"},
        {"", "fraction=", "not a fraction"},
        {"", "group=Team_A", "lower-case"},
        {"", "group-memory=30Gi", "in no group"},
        {"", "group=a group-memory=30", "\"30Gi\""},
        {"gpu=2", "group=a", "is one piece"},
        {"gpu.shared=1", "group=a", "is one piece"},
        {"", "group=a fraction=0.5", "part of a card"},
        {"gpu_memory=31Gi", "group=a group-memory=30Gi", "asks for 31Gi, and all of group \"a\" has 30Gi"},
    };

    check_parts(examples, COUNT_OF(examples), "\n  ");
}

TEST(what_is_allowed_but_doubtful_gets_a_warning)
{
    static const struct example examples[] = {
        {"gpus=1", "", "slip for nvidia.com/gpu"},
        {"gpu=0 gpu_memory=4Gi", "", "no effect beside a count of 0"},
        {"gpu=1", "isolation=mps", "with no size"},
        {"gpu=1 gpu.shared=1", "", "time-sliced"},
    };

    check_parts(examples, COUNT_OF(examples), "! ");
}

TEST(names_of_other_devices_are_not_taken_for_cards)
{
    static const char *const foreign[] = {
        "cpu",
        "amd.com/gpu",
        "nvidia.com/",
        "nvidia.com/a'b",
        "nvidia.com/priority",
        "nvidia.com/hostdev",
        "nvidia.com/sriov_rdma",
        "nvidia.com/mlnxnics",
        "nvidia.com/ib0",
        "nvidia.com/cx7_vf",
        "nvidia.com/roce-1",
        "nvidia.com/pgpu",
        "nvidia.com/GA102GL_A10",
        "nvidia.com/NVIDIA_A10-12Q",
    };
    static const char *const cards[] = {
        "nvidia.com/gpu",          "nvidia.com/rtx-3090", "nvidia.com/A100",          "nvidia.com/rtx_a4000",
        "nvidia.com/rtx-4000-sff", "nvidia.com/gb10",     "nvidia.com/high-priority", "nvidia.com/gpu-xgb",
    };

    for (size_t i = 0; i < COUNT_OF(foreign); i++)
        assert_int_equal(resource_kind(foreign[i]), RESOURCE_FOREIGN);
    for (size_t i = 0; i < COUNT_OF(cards); i++)
        assert_int_equal(resource_kind(cards[i]), RESOURCE_CARDS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_spelling_has_its_documented_meaning),
        cmocka_unit_test(refusals_give_the_cause_and_a_mend),
        cmocka_unit_test(what_is_allowed_but_doubtful_gets_a_warning),
        cmocka_unit_test(names_of_other_devices_are_not_taken_for_cards),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
