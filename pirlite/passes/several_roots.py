"""`RootRange` replaces the several roots of one match at once.

The new ops go where the last root is, so the readers of earlier roots must move after them.
"""

from collections.abc import Sequence

from pirlite.dialects.pd_op.io import Data
from pirlite.ir.op import Op, ops_of
from pirlite.ir.program import Program
from pirlite.ir.value import Value


class RootRange:
    """The ops of a block from the first root up to the last."""

    def __init__(self, roots: Sequence[Op]) -> None:
        assert roots[0].parent
        ops = ops_of(roots[0].parent)
        positions = list(map(ops.index, roots))
        self.roots, self.last = roots, ops[max(positions)]
        self.waiting: list[Op] = []
        """The ops to move: those that depend on a root, and side effects after a moved one."""
        self.late = {value for root in roots for value in root.outputs}
        """The values that exist only after the new ops."""
        has_effect = False
        for op in ops[min(positions) : max(positions)]:
            is_ordered = op.has_effect and not isinstance(op, Data)
            if (is_ordered and has_effect) or not self.late.isdisjoint(op.inputs + op.captured):
                self.waiting.append(op)
                self.late.update(op.outputs)
                has_effect |= is_ordered

    def is_circular(self, added: Sequence[Op], values: Sequence[Value]) -> bool:
        """Whether the replacement reads a value that depends on a root, which would be a cycle."""
        old = (value for root in self.roots for value in root.outputs)
        read = [new for new, own in zip(values, old, strict=False) if new is not own]
        read += [value for op in added for value in op.inputs + op.captured]
        return any(isinstance(value, Value) and value in self.late for value in read)

    def replace(self, program: Program, values: Sequence[Value]) -> None:
        """Replaces the roots' results, in order, by `values`, which are defined before `last`."""
        old = [value for root in self.roots for value in root.outputs]
        if len(values) != len(old):
            wanted = f"{len(old)} values for the {len(self.roots)} roots"
            raise self.roots[0].error(f"expected {wanted}, found {len(values)}")
        given = iter(values)
        for root in self.roots:
            program.check_replacement(root, [next(given) for _ in root.results])
        assert self.last.parent
        for op in self.waiting:
            self.last.parent.insert_op_before(self.last.parent.detach_op(op), self.last)
        program.redirect(old, values)
        for root in self.roots:
            program.erase_if_dead(root)
