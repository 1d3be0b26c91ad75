"""A "!" in a pod's choice of model or card, as the scheduler judges it."""

from .hardware import GPU, MEMORY, cards

PRODUCT, UUID = "gpucarve.io/product", "gpucarve.io/uuid"


def test_an_excluded_model_or_card_is_never_given(new_fake_node, ns):
    node = new_fake_node()
    node.boot("t4:1,l4:2,h100-80gb:2")
    uuids = [card["uuid"] for card in cards(node)]
    cases = [
        ({GPU: 1}, {PRODUCT: "!*T4*, !H100", UUID: f"!{uuids[1]}"}, "gpu-2"),
        ({GPU: 1}, {PRODUCT: "T4, L4, !Tesla*"}, "gpu-1"),
        ({MEMORY: "10Gi"}, {UUID: f"{uuids[3]}, {uuids[4]}, !{uuids[3]}"}, "gpu-4-mig"),
    ]
    for limits, annotations, expected in cases:
        pod = ns.create(limits, annotations=annotations)
        pod.wait_scheduled()
        assert pod.offers()[0].startswith(expected)

    # The T4 and an H100 are still free.
    ns.create({GPU: 1}, annotations={PRODUCT: "!T4", UUID: f"!{uuids[3]}"}).wait_unschedulable()
