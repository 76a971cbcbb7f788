"""Numba kernels as PyTensor operations with analytic gradients."""

import inspect
from collections.abc import Callable, Sequence
from hashlib import sha256
from pathlib import Path
from typing import Any

import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType, grad_not_implemented
from pytensor.graph import Apply, Op
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_and_cache_key

from causalbayes.kernels import collapsed, cycles, structural
from causalbayes.kernels.cache import source_digest

type Tensor = Any

# Operations hold a kernel's name, not the kernel, so that models pickle and compare.
_KERNELS: dict[str, Callable[..., Any]] = {
    "acyclicity": cycles.acyclicity,
    "collapsed_density": collapsed.collapsed_density,
    "conditional_weights": collapsed.conditional_weights,
    "conditional_weights_pullback": collapsed.conditional_weights_pullback,
    "log_jacobian": cycles.log_jacobian,
    "structural_density": structural.structural_density,
}


class KernelOp(Op):  # type: ignore[misc]
    """A kernel whose first `parameters` arguments are real parameters, and the rest fixed data.

    This base class returns one array shaped like each parameter.
    """

    __props__ = ("kernel", "parameters")

    def __init__(self, kernel: str, parameters: int) -> None:
        self.kernel, self.parameters = kernel, parameters

    def make_node(self, *arguments: Tensor) -> Apply:
        """Apply the kernel to symbolic arguments."""
        inputs = [pt.as_tensor(argument) for argument in arguments]
        shapes = self.infer_shape(None, [argument.type.shape for argument in inputs])
        return Apply(self, inputs, [pt.tensor(dtype="float64", shape=shape) for shape in shapes])

    def infer_shape(self, node: Apply, shapes: Sequence[Any]) -> list[Any]:
        """Give the shapes of the results."""
        return list(shapes[: self.parameters])

    def perform(self, node: Apply, inputs: Sequence[Any], storage: Sequence[list[Any]]) -> None:
        """Run the kernel outside a compiled graph."""
        for cell, result in zip(storage, _KERNELS[self.kernel](*inputs), strict=True):
            cell[0] = result

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        """Say that no gradient flows to the data."""
        return [[index < self.parameters] * len(node.outputs) for index in range(len(node.inputs))]

    def _padded(self, gradients: Sequence[Tensor], inputs: Sequence[Tensor]) -> list[Tensor]:
        return [*gradients, *(DisconnectedType()() for _ in inputs[self.parameters :])]


class ScalarOp(KernelOp):
    """A kernel that returns a number, then its gradient in each parameter."""

    def __call__(self, *arguments: Tensor) -> Tensor:
        """Return the number alone."""
        return self.make_node(*arguments).outputs[0]

    def infer_shape(self, node: Apply, shapes: Sequence[Any]) -> list[Any]:
        """Give the shapes of the results."""
        return [(), *shapes[: self.parameters]]

    def pullback(
        self, inputs: Sequence[Tensor], outputs: Sequence[Tensor], cotangents: Sequence[Tensor]
    ) -> list[Tensor]:
        """Reuse the gradient that the forward pass computed. There is no second derivative."""
        if not all(isinstance(later.type, DisconnectedType) for later in cotangents[1:]):
            refusals = [grad_not_implemented(self, i, inputs[i]) for i in range(self.parameters)]
            return self._padded(refusals, inputs)
        return self._padded([cotangents[0] * gradient for gradient in outputs[1:]], inputs)


class VectorOp(KernelOp):
    """A kernel that returns one array like its first parameter, with a kernel for its pullback."""

    def infer_shape(self, node: Apply, shapes: Sequence[Any]) -> list[Any]:
        """Give the shape of the result."""
        return [shapes[0]]

    def pullback(
        self, inputs: Sequence[Tensor], outputs: Sequence[Tensor], cotangents: Sequence[Tensor]
    ) -> list[Tensor]:
        """Carry a gradient in the result back to the parameters."""
        backward = KernelOp(f"{self.kernel}_pullback", self.parameters)
        return self._padded(backward(*inputs, *cotangents, return_list=True), inputs)


@register_funcify_and_cache_key(KernelOp)  # type: ignore[untyped-decorator]
def _compile(op: KernelOp, node: Apply, **_: Any) -> tuple[Callable[..., Any], str]:
    kernel = _KERNELS[op.kernel]

    def several(*arguments: Any) -> Any:
        return kernel(*arguments)

    def single(*arguments: Any) -> Any:
        return kernel(*arguments)[0]

    # PyTensor's disk cache must miss once the kernel's source changes.
    source = source_digest(Path(inspect.getfile(inspect.unwrap(kernel))))
    key = sha256(f"{op.kernel} {source}".encode()).hexdigest()
    return numba_njit(single if len(node.outputs) == 1 else several), key


acyclicity = ScalarOp("acyclicity", 1)
collapsed_density = ScalarOp("collapsed_density", 2)
conditional_weights = VectorOp("conditional_weights", 3)
log_jacobian = ScalarOp("log_jacobian", 1)
structural_density = ScalarOp("structural_density", 4)
