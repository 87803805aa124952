"""A real gRPC server on loopback for shop.proto, whose methods each test scripts."""

from concurrent.futures import ThreadPoolExecutor
from importlib import resources
from pathlib import Path
from types import SimpleNamespace

import grpc
from google.protobuf.descriptor_pb2 import FileDescriptorSet
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message_factory import GetMessageClass
from grpc_reflection.v1alpha.reflection import enable_server_reflection
from grpc_tools import protoc


def compile_protos(target, *, with_imports=True):
    folders = [f"-I{folder}" for folder in (Path(__file__).parent, resources.files("grpc_tools") / "_proto")]
    options = ["--include_source_info", f"--descriptor_set_out={target}"] + [
        "--include_imports"
    ] * with_imports
    assert protoc.main(["protoc", *folders, *options, "shop.proto"]) == 0
    return str(target)


class GrpcServer:
    """A method echoes its request, unless `on` gives it a function of the request and the context."""

    def __init__(self, descriptor_set, *, reflection=True, port=0, credentials=None):
        self.pool, self.seen, self.on = DescriptorPool(), [], {}
        for file in FileDescriptorSet.FromString(Path(descriptor_set).read_bytes()).file:
            self.pool.Add(file)
        self.Order, self.Page = (
            GetMessageClass(self.pool.FindMessageTypeByName(f"shop.{n}")) for n in ("Order", "Page")
        )
        handlers = {
            method.name: self._handler(method) for method in self.pool.FindServiceByName("shop.Shop").methods
        }
        self._server = grpc.server(
            ThreadPoolExecutor(16), [grpc.method_handlers_generic_handler("shop.Shop", handlers)]
        )
        if reflection:
            enable_server_reflection(["shop.Shop"], self._server, self.pool)
        address = f"127.0.0.1:{port}"
        self.port = (
            self._server.add_secure_port(address, credentials)
            if credentials
            else self._server.add_insecure_port(address)
        )
        self.url = f"grpc://127.0.0.1:{self.port}"
        self._server.start()

    def _handler(self, method):
        def handle(request, context):
            self.seen.append(SimpleNamespace(request=request, metadata=dict(context.invocation_metadata())))
            return self.on[method.name](request, context) if method.name in self.on else request

        make = (
            grpc.unary_stream_rpc_method_handler
            if method.server_streaming
            else grpc.unary_unary_rpc_method_handler
        )
        return make(
            handle, GetMessageClass(method.input_type).FromString, lambda reply: reply.SerializeToString()
        )

    def stop(self):
        self._server.stop(0).wait()
