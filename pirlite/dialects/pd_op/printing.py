"""This op prints a tensor while the program runs."""

from typing import Annotated, Any, ClassVar, Literal

from pirlite.dialects.samples import Samples, fed
from pirlite.ir.attributes import converter_for
from pirlite.ir.op import Op
from pirlite.ir.value import Value
from pirlite.runtime.dtypes import Array
from pirlite.runtime.tensor_type import TensorType


def _phase(given: Any) -> Any:
    """Converts `print_phase`, which is upper case in Paddle's files and lower case in its API."""
    convert = converter_for(Literal["BOTH", "FORWARD", "BACKWARD"])
    return convert(given.upper() if isinstance(given, str) else given)


class Print(Op, name="pd_op.print"):
    """[Prints](debugging.md#the-print-op) x, and passes it on with its LoD."""

    HAS_EFFECT: ClassVar[bool] = True

    x: Value
    first_n: int = -1
    message: str = ""
    summarize: int = 20
    print_tensor_name: bool = True
    print_tensor_type: bool = True
    print_tensor_shape: bool = True
    print_tensor_layout: bool = True
    print_tensor_lod: bool = True
    print_phase: Annotated[str, _phase] = "BOTH"
    is_forward: bool = True
    # Paddle lacks these two attributes. The compiler sets them before the passes can replace x.
    tensor_name: str = ""
    lod_of: str = ""

    def infer(self, x: TensorType) -> TensorType:
        return x

    def reference(self, x: Array) -> Array:
        """Returns x. The interpreter prints, since it knows the place, the LoD and the count."""
        return x

    @property
    def is_in_phase(self) -> bool:
        return self.print_phase in ("BOTH", "FORWARD" if self.is_forward else "BACKWARD")

    @staticmethod
    def samples() -> Samples:
        yield {"x": fed(2, 3), "message": "silent", "print_phase": "BACKWARD"}
