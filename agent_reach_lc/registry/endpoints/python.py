"""A Python function as an endpoint."""

import inspect
from collections.abc import Mapping
from typing import Any, Literal

from agent_reach_lc.errors import did_you_mean
from agent_reach_lc.registry.base import Function, Mistakes
from agent_reach_lc.registry.endpoints.base import EndpointBase
from agent_reach_lc.registry.functions import Signature


class PythonEndpoint(EndpointBase):
    """A sync or async function."""

    function_keys = ("target",)

    type: Literal["python"]
    target: Function
    """`package.module:name`, a name given in `functions=`, or the function itself."""

    def derived_description(self) -> str | None:
        return (inspect.getdoc(self.target) or "").split("\n\n")[0] or None

    def derived_parameters(self) -> dict[str, Any]:
        return Signature(self.target).schema()

    def mistakes(self, declared: Mapping[str, Any]) -> Mistakes:
        try:
            signature = Signature(self.target)
        except ValueError as error:
            yield ("endpoint", "target"), str(error)
            return
        for name in declared if not signature.takes_any_name else ():
            if name not in signature.arguments:
                yield (
                    ("parameters",),
                    f"the function takes no {name!r}.{did_you_mean(name, signature.arguments)}",
                )
        for name, parameter in signature.arguments.items():
            if parameter.default is parameter.empty and name not in declared:
                yield ("parameters",), f"the function needs {name!r}, which is not in parameters."
