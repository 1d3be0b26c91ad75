"""A small client of the Kubernetes API. A call takes about a millisecond, where kubectl takes a hundred."""

import json
import select
from collections.abc import Callable
from contextlib import suppress
from http.client import HTTPConnection
from typing import Any
from urllib.parse import urlencode

Json = dict[str, Any]

# Resources not named here are in the core group.
GROUPS = {
    "admissionregistration.k8s.io": "mutatingwebhookconfigurations validatingadmissionpolicies",
    "apps": "daemonsets deployments replicasets statefulsets",
    "batch": "cronjobs jobs",
    "coordination.k8s.io": "leases",
    "policy": "poddisruptionbudgets",
    "rbac.authorization.k8s.io": "clusterrolebindings clusterroles rolebindings roles",
    "resource.k8s.io": "deviceclasses resourceclaims resourceclaimtemplates resourceslices",
    "scheduling.k8s.io": "priorityclasses",
}
PREFIXES = {name: f"/apis/{group}/v1" for group, names in GROUPS.items() for name in names.split()}


class ApiError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(f"{status}: {message}")
        self.status = status
        self.message = message


class Api:
    """Methods take a resource's plural, such as "pods", and a name, which may end in a subresource.
    Keyword arguments become the query, as in `labelSelector="app=x"` or `dryRun="All"`."""

    def __init__(self, connect: Callable[[], HTTPConnection], token: str, namespace: str = "") -> None:
        self._connect = connect
        self._idle: list[HTTPConnection] = []
        self.token = token
        self.namespace = namespace

    def within(self, namespace: str) -> "Api":
        return Api(self._connect, self.token, namespace)

    def with_token(self, token: str) -> "Api":
        return Api(self._connect, token, self.namespace)

    def _connection(self) -> HTTPConnection:
        """An idle connection that has something to read was closed by the server."""
        with suppress(IndexError):
            connection = self._idle.pop()
            if connection.sock and not select.select([connection.sock], [], [], 0)[0]:
                return connection
        return self._connect()

    def request(self, method: str, path: str, body: Json | str | None = None) -> str:
        headers = {
            "Authorization": f"Bearer {self.token}",
            "Content-Type": "application/merge-patch+json" if method == "PATCH" else "application/json",
        }
        connection = self._connection()
        sent = json.dumps(body) if isinstance(body, dict) else body
        connection.request(method, path, sent and sent.encode(), headers)
        response = connection.getresponse()
        text = response.read().decode()
        self._idle.append(connection)
        if response.status >= 300:
            raise ApiError(response.status, json.loads(text)["message"] if text.startswith("{") else text)
        return text

    def path(self, resource: str, name: str = "", **query: str) -> str:
        scope = f"namespaces/{self.namespace}" if self.namespace else ""
        parts = (PREFIXES.get(resource, "/api/v1"), scope, resource, name)
        return "/".join(filter(None, parts)) + "?" + urlencode(query)

    def _call(self, method: str, path: str, body: Json | None = None) -> Json:
        answer: Json = json.loads(self.request(method, path, body))
        return answer

    def get(self, resource: str, name: str) -> Json:
        return self._call("GET", self.path(resource, name))

    def find(self, resource: str, name: str) -> Json | None:
        return next(iter(self.all(resource, fieldSelector=f"metadata.name={name}")), None)

    def all(self, resource: str, **query: str) -> list[Json]:
        return self._call("GET", self.path(resource, **query))["items"] or []

    def create(self, resource: str, body: Json, subresource: str = "", **query: str) -> Json:
        return self._call("POST", self.path(resource, subresource, **query), body)

    def replace(self, resource: str, name: str, body: Json, **query: str) -> Json:
        return self._call("PUT", self.path(resource, name, **query), body)

    def patch(self, resource: str, name: str, body: Json, **query: str) -> Json:
        """A JSON merge patch: None removes a field."""
        return self._call("PATCH", self.path(resource, name, **query), body)

    def delete(self, resource: str, name: str = "", **query: str) -> None:
        """With no name, deletes all that the query matches. What is gone already is no error."""
        try:
            self.request("DELETE", self.path(resource, name, propagationPolicy="Background", **query))
        except ApiError as error:
            if error.status != 404:
                raise
