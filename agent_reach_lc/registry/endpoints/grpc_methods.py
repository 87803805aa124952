"""Finds a gRPC method's message types, in a descriptor set or by asking the server."""

import time
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any

from agent_reach_lc import jsontext
from agent_reach_lc.errors import MissingExtra, did_you_mean
from agent_reach_lc.redaction import Redactor
from agent_reach_lc.registry.endpoints.base import read_file
from agent_reach_lc.templates import as_text, placeholders

try:
    import grpc
    from google.protobuf.descriptor import MethodDescriptor
    from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet, MethodOptions
    from google.protobuf.descriptor_pool import DescriptorPool
    from google.protobuf.message import DecodeError
    from grpc_reflection.v1alpha.reflection_pb2 import ServerReflectionRequest, ServerReflectionResponse
except ImportError:
    raise MissingExtra("grpc") from None

from agent_reach_lc.registry.endpoints.grpc_schema import comments_in, message_schema

if TYPE_CHECKING:
    from agent_reach_lc.registry.endpoints.grpc import GrpcEndpoint

LOAD_TIMEOUT_S = 5
_REMEMBER_S = 10
_MAX_FILES = 1000
# The two versions have the same messages.
_REFLECTION = [
    f"/grpc.reflection.{version}.ServerReflection/ServerReflectionInfo" for version in ("v1", "v1alpha")
]
_recent: dict[tuple[Any, ...], tuple[float, "Types | grpc.RpcError"]] = {}


class Types:
    def __init__(self, files: Iterable[FileDescriptorProto]) -> None:
        """Raises `ValueError`."""
        self.pool = DescriptorPool()
        self._files = {file.name: file for file in files}
        waiting = dict(self._files)
        for name in self._files:
            self._add(name, waiting)
        self.comments = {name: text for file in self._files.values() for name, text in comments_in(file)}

    def _add(self, name: str, waiting: dict[str, FileDescriptorProto]) -> None:
        if name not in self._files:
            raise ValueError(f"The descriptors lack {name}. Make a descriptor set with --include_imports.")
        if (file := waiting.pop(name, None)) is not None:
            for needed in file.dependency:
                self._add(needed, waiting)
            try:
                self.pool.Add(file)
            except TypeError as error:
                raise ValueError(f"The descriptor of {name} is broken: {error}.") from None

    def method(self, path: str) -> "Method":
        """Raises `ValueError`."""
        known = {
            f"{file.package}.{service.name}/{method.name}".lstrip("."): method
            for file in self._files.values()
            for service in file.service
            for method in service.method
        }
        if path not in known:
            raise ValueError(f"There is no method {path}.{did_you_mean(path, known)}")
        if known[path].client_streaming:
            raise ValueError(f"{path} takes a stream. Only unary and server-streaming methods can be tools.")
        return Method(self.pool.FindMethodByName(path.replace("/", ".")), self.comments)


class Method:
    def __init__(self, descriptor: MethodDescriptor, comments: dict[str, str]) -> None:
        self.descriptor, self._comments = descriptor, comments
        self.description = comments.get(descriptor.full_name)
        level = descriptor.GetOptions().idempotency_level
        self.has_no_effects = level == MethodOptions.NO_SIDE_EFFECTS
        self.is_idempotent = level == MethodOptions.IDEMPOTENT
        self.field_names = {
            name for field in descriptor.input_type.fields for name in (field.name, field.json_name)
        }

    def __deepcopy__(self, memo: Any) -> "Method":
        return self  # It never changes, and a descriptor cannot be copied.

    def parameters(self) -> dict[str, Any]:
        return message_schema(self.descriptor.input_type, self._comments)


def method_in_file(path: str, method: str) -> Method:
    """Raises `ValueError`."""
    return _types_in(path, read_file(path)).method(method)


@lru_cache(maxsize=8)
def _types_in(path: str, content: bytes) -> Types:
    try:
        return Types(FileDescriptorSet.FromString(content).file)
    except DecodeError:
        how = "protoc --include_imports --include_source_info --descriptor_set_out=FILE your.proto"
        raise ValueError(f"{path} is not a descriptor set. Make one with: {how}") from None


@cache
def _lasting_channel() -> grpc.Channel:
    """Never used. Without any channel gRPC shuts down on a thread, and a child forked meanwhile hangs."""
    return grpc.insecure_channel("unix:unused")


def open_channel(endpoint: "GrpcEndpoint") -> grpc.Channel:
    """Raises `ValueError` for a certificate that cannot be read."""
    _lasting_channel()
    scheme, _, target = endpoint.url.partition("://")
    options = [
        ("grpc.enable_retries", 0),  # A service's config could make gRPC send a write again.
        ("grpc.use_local_subchannel_pool", 1),  # Or a new channel would inherit a dead one's backoff.
        ("grpc.max_receive_message_length", endpoint.max_response_bytes),
        ("SingleThreadedUnaryStream", 1),
    ]
    if scheme == "grpc":
        return grpc.insecure_channel(f"dns:///{target}", options)
    files = [path and read_file(path) for path in (endpoint.ca_file, endpoint.key_file, endpoint.cert_file)]
    credentials = grpc.ssl_channel_credentials(*(content or None for content in files))
    return grpc.secure_channel(f"dns:///{target}", credentials, options)


def reflect(
    channel: grpc.Channel, method: str, metadata: Sequence[tuple[str, str]], timeout_s: float
) -> Types:
    """Raises `grpc.RpcError` if the server cannot be asked, and `ValueError` if it cannot tell."""
    ends, paths, service = time.monotonic() + timeout_s, list(_REFLECTION), method.partition("/")[0]

    def ask(**question: Any) -> ServerReflectionResponse:
        while paths:
            asked = [ServerReflectionRequest(**question).SerializeToString()]
            call: Any = channel.stream_stream(paths[0], None, ServerReflectionResponse.FromString)
            try:
                answers = list(call(iter(asked), timeout=ends - time.monotonic(), metadata=tuple(metadata)))
                return answers[0] if answers else ServerReflectionResponse()
            except grpc.RpcError as error:
                if error.code() is not grpc.StatusCode.UNIMPLEMENTED:
                    raise
                paths.pop(0)
        raise ValueError("The server does not offer reflection. Give descriptor_set.")

    def files_for(**question: Any) -> dict[str, FileDescriptorProto]:
        found = map(
            FileDescriptorProto.FromString, ask(**question).file_descriptor_response.file_descriptor_proto
        )
        return {file.name: file for file in found}

    files = files_for(file_containing_symbol=service)
    if not files:
        offered = [each.name for each in ask(list_services="").list_services_response.service]
        raise ValueError(f"The server has no service {service}.{did_you_mean(service, offered)}")
    while missing := {name for file in files.values() for name in file.dependency} - files.keys():
        files.update(files_for(file_by_filename=(name := min(missing))))
        if name not in files or len(files) > _MAX_FILES:
            raise ValueError(f"The server's reflection does not give {name}. Give descriptor_set.")
    return Types(files.values())


def reflect_at_load(endpoint: "GrpcEndpoint") -> Method:
    """Raises `ValueError`. An answer or a long silence is remembered briefly, for the service's other tools."""
    fixed = [
        (name, as_text(value)) for name, value in endpoint.headers.items() if not any(placeholders(value))
    ]
    key = (endpoint.url, endpoint.method.partition("/")[0], endpoint.ca_file, endpoint.cert_file, *fixed)
    until, answer = _recent.get(key, (0, None))
    if answer is None or time.monotonic() > until:
        try:
            with open_channel(endpoint) as channel:
                answer = reflect(channel, endpoint.method, fixed, LOAD_TIMEOUT_S)
        except grpc.RpcError as error:
            answer = error
        if isinstance(answer, Types) or answer.code() is grpc.StatusCode.DEADLINE_EXCEEDED:
            _recent[key] = (time.monotonic() + _REMEMBER_S, answer)
    if isinstance(answer, Types):
        return answer.method(endpoint.method)
    details = jsontext.shorten(Redactor(endpoint.written_secrets()).text(answer.details() or ""), 200)
    raise ValueError(
        f"Its parameters are left to reflection, but {endpoint.url} gave {answer.code().name} ({details}). "
        "To load without asking the server, give parameters or descriptor_set."
    )
