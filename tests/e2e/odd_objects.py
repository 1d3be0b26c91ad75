"""Objects that the API server accepts and that a JSON library may not."""

import json
import random

from .harness import Api, Json, Namespace, container

NUL = "before\0after"
MANY_ARGS = [""] * 200_000

ODD_STRINGS = [NUL, "\0", "\\u0000", '"}]', "\x1b[2J\r\n", "\u2028\ufffd\U0001f4a5", "%s%n", "x" * 20_000]
# Only a claim's opaque parameters are stored as they were sent.
ODD_JSON = [
    r'"\u0000"',
    r'"\ud800"',
    r'{"\u0000": 1}',
    "99999999999999999999999",
    "-0.0e-400",
    "[" * 3000 + "]" * 3000,
    '{"twice": 1, "twice": 2}',
]


def odd_pod(ns: Namespace, dice: random.Random, limits: Json, **spec: object) -> Json:
    def text() -> str:
        return dice.choice(ODD_STRINGS)

    main = container(
        limits,
        args=[text() for _ in range(dice.randrange(4))] + [""] * dice.choice([0, 0, 0, 60_000]),
        env=[{"name": "ODD", "value": text()}],
        workingDir=text(),
    )
    return ns.manifest(containers=[main], annotations={"example.com/note": text()}, **spec)


def create_odd_claim(api: Api, name: str, dice: random.Random) -> None:
    driver = dice.choice(["gpu.nvidia.com", "other.example.com"])
    devices = {
        "requests": [{"name": "gpu", "exactly": {"deviceClassName": "gpu.nvidia.com"}}],
        "config": [{"opaque": {"driver": driver, "parameters": {"odd": "PLACE"}}}],
    }
    metadata = {"name": name, "annotations": {"example.com/note": dice.choice(ODD_STRINGS)}}
    text = json.dumps({"metadata": metadata, "spec": {"devices": devices}})
    api.request("POST", api.path("resourceclaims"), text.replace('"PLACE"', dice.choice(ODD_JSON)))


def create_odd_event(api: Api, name: str, dice: random.Random) -> None:
    about = {"kind": "Pod", "namespace": api.namespace, "name": "pod-1"}
    event = {"metadata": {"name": name}, "involvedObject": about, "type": "Warning", "reason": "Odd"}
    api.create("events", event | {"message": dice.choice(ODD_STRINGS)})
