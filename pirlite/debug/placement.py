"""`partition` splits a program between engines, and reports which ops went where."""

from collections import Counter
from collections.abc import Sequence

import attrs

from pirlite.debug.tables import Table, page, preformatted
from pirlite.dialects.custom_engine import EngineOp, computes
from pirlite.engines.interface import Engine
from pirlite.engines.registry import using
from pirlite.ir.names import Journal, heading, numbered
from pirlite.ir.op import with_nested
from pirlite.ir.program import Program
from pirlite.ir.verifier import verify
from pirlite.passes.optimize import run_pass
from pirlite.passes.partition import partition as partition_pass
from pirlite.passes.regions import regions_in


@attrs.frozen(repr=False)
class Partition:
    """The result of `partition`. Print it for the report."""

    program: Program
    ops_by_engine: dict[str, int]
    left_out: dict[str, str]
    """Why each op outside the regions was left out, by its heading in the given program's text."""
    _lines: list[str]

    def __repr__(self) -> str:
        return "\n".join(self._lines)

    def _repr_html_(self) -> str:
        *lines, total = self._lines
        regions = lines[: len(lines) - len(self.left_out)]
        left_out = Table(("left out", "why"), self.left_out.items(), len(self.left_out))
        return page(total, preformatted(regions), left_out.html())


def partition(program: Program, engines: Sequence[str | Engine], min_size: int = 0) -> Partition:
    """Move the ops that engines support into regions. No other pass runs.

    Args:
        program: The program to partition. It is not changed.
        engines: Engines, or their names, in order of priority.
        min_size: The fewest ops that a region may have. 0 uses each engine's `min_region_size`.

    Returns:
        A result that prints as a report. It has the new `program`, the counts `ops_by_engine`,
        and `left_out`, which says why each other op is in no region.

    Raises:
        PirliteError: If the program is invalid, no engine is given, or an engine is unknown.
    """
    verify(program)
    program, journal = program.clone(), Journal()
    names = numbered(program.block)
    with using(engines) as engine_names:
        run_pass(
            partition_pass.with_options(engines=engine_names, min_size=min_size), program, journal
        )
    lines, counts, left_out = [], Counter[str](), dict[str, str]()
    for region in regions_in(program):
        kinds = Counter(
            op.name.removeprefix("pd_op.") for op in with_nested(region.members) if computes(op)
        )
        counts[region.engine] += kinds.total()
        listed = ", ".join(f"{count} {name}" for name, count in kinds.most_common())
        lines.append(f"{region.region_name} on {region.engine}: {listed}")
    for op in (op for op in program.walk() if computes(op) and not isinstance(op, EngineOp)):
        label = heading(op, names) + f" (number {len(left_out) + 1})" * (not op.results)
        left_out[label] = "; ".join(f"{name}: {journal.misses[name, op]}" for name in engine_names)
        lines.append(f"left out {label}: {left_out[label]}")
    inside = counts.total()
    lines.append(f"{inside} of {inside + len(left_out)} ops are in regions")
    return Partition(program, dict(counts), left_out, lines)
