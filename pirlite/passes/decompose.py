"""This pass rewrites a program so that it uses only the core set of ops."""

from pirlite.builder.decompositions import expand_all
from pirlite.devices.backends import claims
from pirlite.dialects.composites import Attention
from pirlite.dialects.quantized import QuantizedProduct
from pirlite.ir.op import Op
from pirlite.ir.program import Program
from pirlite.passes.base import register_pass
from pirlite.runtime.dtypes import FLOAT32
from pirlite.runtime.tensor_type import HOST


@register_pass
def decompose(program: Program, place: str = HOST, for_cpu: bool = False) -> None:
    """Replace each op that is outside the core by its decomposition.

    An op stays if `place` has a dedicated kernel for it: a device's, or a user's for the CPU. With
    `for_cpu`, attention and the quantised products stay too, since they have generated kernels.
    """
    expand_all(program, lambda op: not (claims(place, op) or (for_cpu and _has_a_kernel(op))))


def _has_a_kernel(op: Op) -> bool:
    if not op.is_built_in:
        return False
    return isinstance(op, QuantizedProduct) or (
        isinstance(op, Attention) and op.result.dtype == FLOAT32
    )
