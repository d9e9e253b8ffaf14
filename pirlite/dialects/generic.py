"""This module builds xdsl dialects for the generic form, in which attributes are MLIR's own.

Each op in such a dialect is a stand-in that has only a name and traits.
"""

from xdsl.ir import Attribute, Dialect, Operation, ParametrizedAttribute, TypeAttribute
from xdsl.irdl import irdl_attr_definition

from pirlite.dialects.kernel import KEPT_AS_THEY_ARE, KernelOp, twin_of
from pirlite.ir.generic_printer import generic_name
from pirlite.ir.op import Op
from pirlite.ir.registry import OPS, op_class


@irdl_attr_definition
class _GenericArrayType(ParametrizedAttribute, TypeAttribute):
    name = "pirlite.array"

    element: Attribute


def generic_dialect(name: str) -> Dialect:
    """Builds the dialect `pd_op` or `pirlite` from the ops registered so far, lowered ones too."""
    twins = [twin_of(cls) for cls in OPS.values() if _has_twin(cls)]
    # Two classes may share a name. The class that the parser finds supplies the traits.
    ops = {generic_name(cls.name): op_class(cls.name) for cls in [*twins, *OPS.values()]}
    stand_ins: list[type[Operation]] = [
        type(cls.__name__, (Operation,), {"name": full, "traits": cls.traits})
        for full, cls in ops.items()
        if full.startswith(f"{name}.")
    ]
    return Dialect(name, stand_ins, [_GenericArrayType] if name == "pirlite" else [])


def _has_twin(cls: type[Op]) -> bool:
    return not issubclass(cls, (KernelOp, *KEPT_AS_THEY_ARE)) and "key" not in cls.FIELDS
