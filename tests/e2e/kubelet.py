"""The kubelet's part on a fake node, for tests that need very many prepares, or odd ones."""

import itertools
from dataclasses import dataclass

import grpc

from .claims import DRIVER, request

SERVICE = "/k8s.io.kubelet.pkg.apis.dra.v1.DRAPlugin/"


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def encode(*fields):
    """A protobuf message whose fields are numbered from 1, and are all strings or messages."""
    return b"".join(varint(n << 3 | 2) + varint(len(field)) + field for n, field in enumerate(fields, 1))


def decode(data):
    """Such a message, as a list of values for each field's number."""
    fields, stream = {}, iter(data)
    for tag in stream:
        length = 0
        for shift in itertools.count(0, 7):
            length |= ((byte := next(stream)) & 127) << shift
            if byte < 128:
                break
        fields.setdefault(tag >> 3, []).append(bytes(itertools.islice(stream, length)))
    return fields


@dataclass(frozen=True)
class Claim:
    namespace: str
    uid: str
    name: str


class Kubelet:
    """`prepare` and `unprepare` give the daemon's error, which is empty on success."""

    _numbers = itertools.count(1)

    def __init__(self, node, ns):
        self._node = node
        self._ns = ns
        self._channel = None

    def allocate(self, *offers, config=(), driver=DRIVER):
        """A claim that holds those offers, whatever the scheduler would have said."""
        name = f"claim-{next(self._numbers)}"
        spec = {"devices": {"requests": [request("gpu", "gpucarve", count=len(offers))]}}
        claim = self._ns.api.create("resourceclaims", {"metadata": {"name": name}, "spec": spec})
        results = [{"request": "gpu", "driver": driver, "pool": self._node.name, "device": o} for o in offers]
        configs = [{"source": "FromClaim", **each} for each in config]
        claim["status"] = {"allocation": {"devices": {"results": results, "config": configs}}}
        self._ns.api.replace("resourceclaims", f"{name}/status", claim)
        return Claim(self._ns.name, claim["metadata"]["uid"], name)

    def prepare(self, claim):
        return self._call("NodePrepareResources", claim, error_field=2)

    def unprepare(self, claim):
        return self._call("NodeUnprepareResources", claim, error_field=1)

    def _call(self, method, claim, error_field):
        if not self._channel:
            address = f"unix:{self._node.kubelet_dir}/plugins/{DRIVER}/dra.sock"
            options = [("grpc.use_local_subchannel_pool", 1), ("grpc.default_authority", "localhost")]
            self._channel = grpc.insecure_channel(address, options)
        message = encode(encode(claim.namespace.encode(), claim.uid.encode(), claim.name.encode()))
        try:
            reply = self._channel.unary_unary(SERVICE + method)(message, timeout=60)
        except grpc.RpcError as error:
            self._channel = None  # It would wait a second before it connected again.
            return str(error.code())
        result = decode(decode(reply)[1][0]).get(2, [b""])[0]
        return decode(result).get(error_field, [b""])[0].decode()
