"""These helpers outline ops into an engine op's region, and inline such a region again."""

from collections.abc import Collection, Sequence

from xdsl.ir import Block

from pirlite.builder.builder import Builder
from pirlite.dialects.builtin import Combine, Parameter, Split
from pirlite.dialects.cf import Yield
from pirlite.dialects.custom_engine import EngineOp
from pirlite.dialects.pd_op.creation import Literal
from pirlite.engines.interface import Engine
from pirlite.engines.registry import find_engine
from pirlite.ir import location
from pirlite.ir.op import Op, with_nested
from pirlite.ir.program import Program
from pirlite.ir.types import IRType, VectorType
from pirlite.ir.value import Value
from pirlite.ir.verifier import verify
from pirlite.passes.grouping import unwrap
from pirlite.passes.rewrite import rewrite
from pirlite.runtime.errors import PirliteError


def unpacked(program: Program, vector: Value) -> Sequence[Value]:
    """Returns a vector's tensors: the operands of its `combine`, or a new `split`'s results."""
    if isinstance(vector.producer, Combine):
        return vector.producer.values
    return program.add(Split, vector).outputs


def results_of(members: Sequence[Op]) -> list[Value]:
    """Returns the members' results that some op outside them reads."""
    inside = set(with_nested(members))
    return [x for op in members for x in op.outputs if not inside.issuperset(x.users)]


def extract(program: Program, members: Sequence[Op], engine: str, name: str) -> None:
    """Moves ops into the body of a new engine op.

    The members must be adjacent, and only tensors may go in and out.
    """
    everything, results = list(with_nested(members)), results_of(members)
    inside = set(everything)
    read = dict.fromkeys(value for op in members for value in op.inputs + op.captured)
    outer = [value for value in read if value.producer not in inside]
    literals = [value for value in outer if isinstance(value.producer, Literal)]
    weights = [x for x in outer if isinstance(x.producer, Parameter) and x.producer.is_constant]
    constants = {*literals, *weights}
    inputs = [value for value in outer if value not in constants]

    body = Block(arg_types=[IRType(value.type) for value in inputs + weights])
    known = dict(zip(inputs + weights, map(Value, body.args), strict=True))
    for value in literals:
        assert value.producer
        body.add_op(copy := value.producer.clone())
        known[value] = copy.result
    for op in everything:
        op.operands = [known.get(value, value).ssa for value in op.inputs]

    origin = location.shared_by([op.location for op in members])
    with program.inserting(before=members[0], origin=origin):
        fields = {
            "engine": engine,
            "operands": program.add(Combine, inputs).result,
            "weights": program.add(Combine, weights).result if weights else None,
            "input_names": [f"input_{index}" for index in range(len(inputs))],
            "output_names": [f"output_{index}" for index in range(len(results))],
            "output_shapes": [value.shape for value in results],
            "output_dtypes": [value.dtype for value in results],
            "region_name": name,
        }
        vector = program.insert(EngineOp.assemble(fields, blocks=[body])).result
        program.redirect(results, program.add(Split, vector).outputs, sparing=inside)
    for op in members:
        assert op.parent
        body.add_op(op.parent.detach_op(op))
    body.add_op(Yield(results))
    for value in literals:
        assert value.producer
        program.erase_if_dead(value.producer)


def regions_in(program: Program) -> list[EngineOp]:
    """Returns the engine ops that have a body."""
    return [op for op in program.walk() if isinstance(op, EngineOp) and op.body_ops]


def without_regions(program: Program, sparing: Collection[str] = ()) -> Program:
    """Returns a copy with the engine regions inlined, or the program itself if none needs it.

    The regions of the engines named in `sparing` stay.
    """
    if all(op.engine in sparing for op in regions_in(program)):
        return program
    inline_all(program := program.clone(), sparing)
    return program


def inline_all(program: Program, sparing: Collection[str] = ()) -> None:
    """Replaces each engine op by its body, in place, except for the engines in `sparing`."""
    while regions := [op for op in regions_in(program) if op.engine not in sparing]:
        for op in regions:
            _inline(program, op)


def _inline(program: Program, op: EngineOp) -> None:
    with program.inserting(before=op):
        arguments = [tensor for vector in op.inputs for tensor in unpacked(program, vector)]
        results = unwrap(program, op, arguments)
        for user in op.result.users:
            if isinstance(user, Split):
                program.replace(user, results)
        if op.parent:
            program.replace(op, program.add(Combine, results).result)


@rewrite(EngineOp, repeat=False)
def _lower_engines(op: EngineOp, b: Builder) -> Value | None:
    lowered = find_engine(op.engine).lower(op, b)
    if lowered is None or (isinstance(lowered, Value) and isinstance(lowered.type, VectorType)):
        return lowered
    return b.combine(lowered if isinstance(lowered, list | tuple) else [lowered])


def as_its_engines_want_it(program: Program) -> Program:
    """Applies each engine's `lower` to a copy. Returns the program itself if none overrides it."""
    engines = {op.engine: op for op in program.walk() if isinstance(op, EngineOp)}
    for name, op in engines.items():
        try:
            has_own_way = type(find_engine(name)).lower is not Engine.lower
        except PirliteError as error:
            raise op.error(error) from None
        if has_own_way:
            _lower_engines(program := program.clone())
            verify(program)
            break
    return program
