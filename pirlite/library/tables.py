"""Writes the C source that describes one model to the code in the folder `c`. See c/tables.h."""

from collections.abc import Iterable, Iterator, Mapping

from pirlite.dialects.kernel import short_names
from pirlite.dialects.pd_op.io import named_sizes
from pirlite.dialects.rank_guesses import Guessing
from pirlite.interpreter.calls import MOST_THREADS
from pirlite.ir.location import describe
from pirlite.ir.program import Program
from pirlite.ir.sizes import LARGEST_SIZE
from pirlite.library.c_text import Code, array_of, spelled
from pirlite.library.platforms import FEATURE_WORDS, InstructionSet
from pirlite.library.weights_file import WeightsFile
from pirlite.library.wrapper import DTYPES
from pirlite.runtime import arena, bytecode, host_memory, threads
from pirlite.runtime.dtypes import as_dtype
from pirlite.runtime.executable import Draw, Executable, NewArray, PythonStep, Request
from pirlite.runtime.limits import limit_of
from pirlite.runtime.tensor_type import TensorType

_REGISTERS = """THREADS BYTE_LIMIT STATUS STATUS_ADDRESS ARGUMENTS BLOCKS BLOCK_COUNT ARENA_START
    ARENA_END WANTED_BYTES"""
_SHARED_NUMBERS = [
    (bytecode, "REGISTER_", _REGISTERS),
    (bytecode, "BLOCK_", "START END OWNERS"),
    (bytecode, "", "BLOCK_WORDS COUNTLESS FINISHED NEEDS_MEMORY NEEDS_WORKERS PAUSE"),
    (threads, "SHARED_", "THREADS YIELD COUNTERS LINE"),
    (threads, "", "ALONE"),
    (arena, "", "SPARE_FACTOR MOST_SPARE"),
    (host_memory, "", "ALIGNMENT LEAST_HUGE_BYTES"),
]
"""The constants that become C macros: a module, a prefix, and the names after the prefix."""
_DTYPE_NUMBERS = {name: number for number, name in DTYPES.items()}


def model_source(
    name: str,
    kernels: Program,
    executables: Mapping[InstructionSet, Executable],
    weights: WeightsFile,
    weights_name: str,
) -> str:
    """Returns the text of library.c. `weights_name` is empty if the weights are embedded."""
    messages: dict[str, int] = {}
    described = [
        _Describer(kernels, each, messages).described(instruction_set, weights)
        for instruction_set, each in executables.items()
    ]
    symbols = [x.exports[0] for each in executables.values() for x in each.kernels.values()]
    dtypes = (Code(f"[{n}] = {spelled((x, as_dtype(x).itemsize))}") for n, x in DTYPES.items())
    lines = [
        "#define _GNU_SOURCE",
        *_definitions(kernels, len(executables), weights, weights_name),
        '#include "header.h"',
        '#include "tables.h"',
        *(f"void {symbol}(void);" for symbol in symbols),
        _table("struct { const char *name; int bytes; }", "DTYPES", dtypes),
        _table("pirlite_tensor", "INPUTS", [*_tensors(kernels.inputs), (0,)]),
        _table("pirlite_tensor", "OUTPUTS", [*_tensors(kernels.outputs), (0,)]),
        _table("equal_sizes", "EQUAL_SIZES", [*_equal_sizes(kernels), (0,)]),
        _table("uint8_t", "WEIGHTS_HEADER", weights.header),
        _table("char *const", "MESSAGES", [*messages, 0]),
        _table("executable", "EXECUTABLES", described),
        '#include "model.c"',
        "EXPORT_AS(pirlite)",
        f"EXPORT_AS(pirlite_{name})",
    ]
    return "\n".join(lines) + "\n"


def _table(type: str, name: str, items: Iterable[object]) -> str:
    return f"static const {type} {name}[] = {spelled(tuple(items))};"


def _definitions(
    kernels: Program, executable_count: int, weights: WeightsFile, weights_name: str
) -> Iterator[str]:
    values: dict[str, object] = {
        prefix + name: getattr(module, name)
        for module, prefix, names in _SHARED_NUMBERS
        for name in names.split()
    }
    values |= {
        "FEATURE_WORDS": FEATURE_WORDS,
        "LARGEST_SIZE": LARGEST_SIZE,
        "MOST_THREADS": MOST_THREADS,
        "TENSOR_BYTE_LIMIT": min(limit_of("TENSOR_BYTES"), 2**62),
        "INPUT_COUNT": len(kernels.inputs),
        "OUTPUT_COUNT": len(kernels.outputs),
        "OUTPUT_RANKS": sum(x.rank for x in kernels.outputs.values()),
        "EXECUTABLE_COUNT": executable_count,
        "WEIGHTS_BYTES": weights.size,
        "WEIGHTS_FILE": weights_name,
    }
    return (f"#define {name} {spelled(x)}" for name, x in values.items())


def _tensors(types: Mapping[str, TensorType]) -> Iterator[object]:
    for name, type in types.items():
        shape = array_of("int64_t", (-1 if size is None else size for size in type.shape))
        yield name, _DTYPE_NUMBERS[type.dtype.name], type.rank, shape, 0


def _equal_sizes(kernels: Program) -> Iterator[object]:
    position = list(kernels.inputs).index
    for name, ((first, first_axis), *others) in named_sizes(kernels).items():
        yield from ((name, position(first), first_axis, position(x), axis) for x, axis in others)


class _Describer:
    """Builds the C initialiser of one executable."""

    def __init__(self, kernels: Program, executable: Executable, messages: dict[str, int]) -> None:
        self.executable, self.messages, self.ops = executable, messages, kernels.walk()
        self.registers: list[int] = executable.registers.tolist()
        self.result_at = {x.address: index for index, x in enumerate(executable.results)}

    def described(self, instruction_set: InstructionSet, weights: WeightsFile) -> object:
        each = self.executable
        constants = ((at, *weights.placement_of(x)) for at, x in each.constants.items())
        tables = (
            array_of("kernel", ((at, Code(x.exports[0])) for at, x in each.kernels.items())),
            array_of("constant", constants),
            array_of("result", self.results()),
            array_of("request", map(self.request, each.requests)),
        )
        words = _packed(each.code.tolist()), _packed(self.registers)  # the tables add registers
        counts = each.entry, each.most_blocks, each.most_arguments
        return instruction_set.name, tuple(instruction_set.feature_words), *words, *counts, *tables

    def register_with(self, number: int) -> int:
        self.registers.append(number)
        return len(self.registers) - 1

    def results(self) -> Iterator[object]:
        each, arguments = self.executable, list(self.executable.arguments.items())
        made = {x.address: (x.dtype, x.shape) for x in each.requests if isinstance(x, NewArray)}
        for address, dtype, fixed, like in each.early_arrays:
            if like is None:
                made[address] = dtype, tuple(map(self.register_with, fixed))
            else:  # an argument's sizes follow its address
                start, rank = arguments[like]
                made[address] = dtype, tuple(range(start + 1, start + 1 + rank))
        early = {x.address for x in each.early_arrays}
        for address, shape, _ in each.results:
            dtype, sizes = made[address]
            shapes = (array_of("int32_t", x) for x in (sizes, sizes if shape is None else shape))
            yield address, address in early, dtype.itemsize, len(sizes), *shapes

    def request(self, request: Request) -> object:
        if isinstance(request, NewArray):
            return Code("NEW_RESULT"), self.result_at[request.address]
        if isinstance(request, Draw):
            seed = ((request.seed or 0) + 2**63) % 2**64 - 2**63
            return Code("DRAW"), request.address, request.size, self.register_with(seed)
        assert isinstance(request, PythonStep)
        op = self.ops[request.op]
        message = " ".join(f"{'+'.join(short_names(op))}{describe(op.location)}".split())
        if isinstance(op, Guessing) and op.guess is not None:
            message += ", for whose result a library has only one rank"
        kind = Code(request.kind.upper().replace(" ", "_"))
        return kind, self.messages.setdefault(message, len(self.messages))


def _packed(words: list[int]) -> object:
    """Compresses words as `packed_words` in C expects.

    Most words are opcodes or recent registers, and so take one byte.
    """
    data, largest = bytearray(), 0
    for word in words:
        is_relative = abs(word - largest) < abs(word)
        number = word - largest if is_relative else word
        bits, largest = number << 1 ^ number >> 63, max(largest, word)
        data.append(is_relative << 6 | bits & 63)
        bits >>= 6
        while bits:
            data[-1] |= 128
            data.append(bits & 127)
            bits >>= 7
    return array_of("uint8_t", data), len(words)
