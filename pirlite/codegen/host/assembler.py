"""Assembles a host function's statements into bytecode, releasing buffers after their last use."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pirlite.codegen.host.registers import BlockScope, Registers
from pirlite.codegen.host.statements import (
    Allocate,
    AssignVariables,
    CheckBytes,
    CheckData,
    CheckSizes,
    FillWithNormals,
    Finish,
    HostBlock,
    HostValue,
    IfElse,
    Load,
    Memory,
    Rename,
    Repeat,
    Run,
    Statement,
    Step,
    Store,
)
from pirlite.codegen.launch import STATUS, Buffer, Launch
from pirlite.ir.sizes import is_symbolic, select
from pirlite.runtime import bytecode
from pirlite.runtime.arena import LARGE_BYTES
from pirlite.runtime.bytecode import INTEGER_DTYPES, Opcode
from pirlite.runtime.dtypes import INT64
from pirlite.runtime.executable import (
    Draw,
    Drop,
    EarlyArray,
    Executable,
    NewArray,
    ObjectCode,
    Operand,
    PassOn,
    PythonStep,
    Request,
    Result,
)
from pirlite.runtime.limits import ALWAYS_ALLOWED_BYTES

_STATUS = Operand(None, (), INT64, (bytecode.STATUS,))


def assemble(
    main: HostBlock, arguments: Sequence[HostValue], threads: int, machine: ObjectCode
) -> Executable:
    """Returns the executable for a main block. `threads` is the symbol for the thread count."""
    counted = [block for block in _blocks_in(main)[1:] if block.stats.ops_by_place]
    return _Assembler(counted).executable(main, arguments, threads, machine)


def _blocks_in(block: HostBlock) -> list[HostBlock]:
    found = [block]
    for statement in block.statements:
        inner = (
            [statement.body] if isinstance(statement, Repeat) else getattr(statement, "blocks", ())
        )
        found += (x for each in inner for x in _blocks_in(each))
    return found


def _early_arrays(
    main: HostBlock, arguments: Sequence[HostValue]
) -> dict[Memory | None, EarlyArray]:
    """Returns the results that can be allocated before the host function starts.

    They are small, or have an argument's shape. Their address registers are not assigned yet.
    """
    positions = {value.shape: position for position, value in enumerate(arguments)}
    results, found = set(main.statements[-1].reads), dict[Memory | None, EarlyArray]()
    for value in (x.value for x in main.statements if isinstance(x, Allocate)):
        if value.memory not in results:
            continue
        if not any(map(is_symbolic, value.shape)) and value.bytes < LARGE_BYTES:
            found[value.memory] = EarlyArray(0, value.dtype, value.shape)
        elif value.shape in positions:
            found[value.memory] = EarlyArray(0, value.dtype, like=positions[value.shape])
    return found


class _Assembler:
    def __init__(self, counted: Sequence[HostBlock]) -> None:
        self.counters = {block: at for at, block in enumerate(counted, bytecode.FIXED_REGISTERS)}
        self.registers = Registers(bytecode.FIXED_REGISTERS + len(counted))
        self.size, self.variable = self.registers.size, self.registers.variable
        self.scopes = [BlockScope()]
        self.kernels: dict[ObjectCode, int] = {}
        self.requests: dict[Request, int] = {}
        self.shapes: dict[Memory, tuple[int, ...]] = {}
        """The registers of the sizes with which Python's arrays were made."""
        self.results: list[Result] = []
        self.early: dict[Memory | None, EarlyArray] = {}
        self.made_at_the_top: set[Memory] = set()
        self.most_blocks = self.most_arguments = 0

    def executable(
        self, main: HostBlock, arguments: Sequence[HostValue], threads: int, machine: ObjectCode
    ) -> Executable:
        registers, top = self.registers, self.scopes[0]
        registers.define(threads, top, bytecode.THREADS)
        entry = registers.new()
        for value in arguments:
            self.variable(value.memory)
            for size in value.shape:
                self.define_size(size)
        self.early = _early_arrays(main, arguments)
        self.made_at_the_top = {x for statement in main.statements for x in statement.makes}
        self.emit(Opcode.RESET)
        self.emit(Opcode.MOVE, bytecode.BYTE_LIMIT, self.size(ALWAYS_ALLOWED_BYTES))
        for register in (bytecode.STATUS, bytecode.LAUNCHES, *self.counters.values()):
            self.emit(Opcode.MOVE, register, self.size(0))
        self.statements(main)
        return Executable(
            np.array(top.code, np.int64),
            np.array(registers.initial, np.int64),
            machine,
            {register: code for code, register in self.kernels.items()},
            registers.constants,
            [early._replace(address=self.variable(x)) for x, early in self.early.items()],
            list(self.requests),
            entry,
            {self.variable(value.memory): len(value.shape) for value in arguments},
            self.results,
            [block.stats for block in (main, *self.counters)],
            self.most_blocks,
            self.most_arguments,
        )

    def emit(self, *words: int) -> None:
        self.scopes[-1].code += words

    def request(self, request: Request) -> int:
        return self.requests.setdefault(request, len(self.requests))

    def define_size(self, size: int) -> int:
        """Returns a register that receives a size at run time. A known size's is never read."""
        return (
            self.registers.define(size, self.scopes[-1])
            if is_symbolic(size)
            else self.registers.new()
        )

    def nested(self, block: HostBlock) -> list[int]:
        self.scopes.append(scope := BlockScope(len(self.scopes)))
        for variable in block.arguments:
            self.registers.define(variable, scope)
        if counter := self.counters.get(block):
            self.emit(Opcode.WRAPPING_ADD, counter, counter, self.size(1))
        self.statements(block)
        return self.scopes.pop().code

    def statements(self, block: HostBlock) -> None:
        last_use = {x: -1 for x in block.arguments if isinstance(x, Memory)}
        for index, statement in enumerate(block.statements):
            used = [*filter(last_use.__contains__, statement.reads), *statement.makes]
            last_use.update(dict.fromkeys(used, index))
        self.most_blocks += len(last_use)
        dying: dict[int, list[Memory]] = {}
        for memory, index in last_use.items():
            dying.setdefault(index, []).append(memory)
        self.release(dying.get(-1, ()))  # the arguments that nothing reads
        for index, statement in enumerate(block.statements):
            if isinstance(statement, AssignVariables):
                self.assign(statement, dying.get(index, []))
            else:
                self.statement(statement, dying.get(index, ()))
                self.release(() if isinstance(statement, Finish) else dying.get(index, ()))

    def release(self, memories: Sequence[Memory]) -> None:
        for memory in memories:
            if not memory.is_held:
                self.emit(Opcode.RELEASE, self.variable(memory))
        # A carried tensor array stays until it is replaced, which may be by itself.
        if held := [
            self.variable(x) for x in memories if x.is_held and not (x.is_carried or x.is_lasting)
        ]:
            self.emit(Opcode.STOP, self.request(Drop(tuple(held))))

    def statement(self, statement: Statement, dying: Sequence[Memory]) -> None:
        match statement:
            case Step():
                self.emit(Opcode.STOP, self.step(statement))
            case CheckSizes() | CheckBytes():
                self.check(statement)
            case CheckData(failure):
                self.emit(Opcode.CHECK, bytecode.STATUS, self.size(0), self.step(failure, _STATUS))
            case Allocate(value, like):
                self.allocate(value, like, like in dying)
            case FillWithNormals(memory, size, seed):
                draw = Draw(self.variable(memory), self.size(size), seed)
                self.emit(Opcode.STOP, self.request(draw))
            case Load(symbols, memory, dtype):
                for index, symbol in enumerate(symbols):
                    where = self.variable(memory), index, INTEGER_DTYPES.index(dtype)
                    self.emit(Opcode.LOAD, self.define_size(symbol), *where)
            case Store(elements, memory, dtype):
                for index, element in enumerate(elements):
                    where = self.variable(memory), index, INTEGER_DTYPES.index(dtype)
                    self.emit(Opcode.STORE, self.size(element), *where)
            case Run(launch):
                self.launch(launch)
            case IfElse(condition, blocks, results):
                self.choose(self.size(condition), *map(self.nested, blocks))
                for variable in results:
                    self.registers.define(variable, self.scopes[-1])
            case Repeat(body):
                code = [*self.nested(body), Opcode.REPEAT_IF, self.variable(body.arguments[0])]
                self.emit(*code, -len(code) - 1)
            case Rename(results, variables):
                for result, variable in zip(results, variables, strict=True):
                    self.registers.define(result, self.scopes[-1], self.variable(variable))
            case Finish(values):
                self.results = list(map(self.result, values))
                self.emit(Opcode.STOP, bytecode.FINISHED)

    def choose(self, condition: int, chosen: list[int], otherwise: list[int]) -> None:
        leave = [Opcode.JUMP_UNLESS, self.size(0), len(otherwise)] if otherwise else []
        self.emit(Opcode.JUMP_UNLESS, condition, len(chosen + leave), *chosen, *leave, *otherwise)

    def operand(self, value: HostValue) -> Operand:
        shape = tuple(map(self.size, value.shape))
        if value.memory:
            return Operand(
                self.variable(value.memory), shape, value.dtype, None, not value.memory.is_held
            )
        elements = None if value.elements is None else tuple(map(self.size, value.elements))
        return Operand(None, shape, value.dtype, elements)

    def step(self, step: Step, *further: Operand) -> int:
        operands = (*map(self.operand, step.operands), *further)
        results = tuple(
            Operand(
                self.variable(x.memory) if x.memory else None,
                tuple(map(self.define_size, x.shape)),
                x.dtype,
            )
            for x in step.results
        )
        return self.request(PythonStep(step.kind, step.op, operands, results))

    def check(self, check: CheckSizes | CheckBytes) -> None:
        """Emits a check, unless the same one has passed in this block or an enclosing one."""
        subject: Any = check.condition if isinstance(check, CheckSizes) else check.count
        if any((type(check), subject) in scope.checked for scope in self.scopes):
            return
        self.scopes[-1].checked.add((type(check), subject))
        if isinstance(check, CheckBytes):
            pair = [self.size(subject), bytecode.BYTE_LIMIT]
        else:
            is_direct = is_symbolic(subject) and subject.operator == "<="
            pair = list(map(self.size, subject.operands if is_direct else (1, subject)))
        self.emit(Opcode.CHECK, *pair, self.step(check.failure))

    def allocate(self, value: HostValue, like: Memory | None, is_last_use: bool) -> None:
        assert value.memory
        address, code = self.variable(value.memory), list[int]()
        if value.memory.is_held:
            self.shapes[value.memory] = shape = tuple(map(self.size, value.shape))
            if value.memory not in self.early:
                code += Opcode.STOP, self.request(NewArray(address, shape, value.dtype))
        else:
            code += Opcode.ALLOCATE, address, self.size(value.bytes)
        if like:
            code += Opcode.COPY, address, self.variable(like), self.size(value.bytes)
        if like and is_last_use and not (like.is_held or value.memory.is_held):
            self.emit(Opcode.HAS_ONE_OWNER, is_alone := self.registers.new(), self.variable(like))
            reuse = [Opcode.MOVE, address, self.variable(like), Opcode.RETAIN, address]
            self.choose(is_alone, reuse, code)
        else:
            self.emit(*code)

    def launch(self, launch: Launch) -> None:
        def register(argument: Any) -> int:
            if type(argument) is Buffer:
                return (
                    bytecode.STATUS_ADDRESS
                    if argument is STATUS
                    else self.variable(argument.storage)
                )
            is_array = isinstance(argument, np.ndarray)
            return self.registers.array(argument) if is_array else self.size(argument)

        if (code := launch.code.code) not in self.kernels:
            self.kernels[code] = self.registers.new()
        work = map(self.size, (select(launch.condition, launch.grid, 0), launch.task_cycles))
        arguments = list(map(register, launch.arguments))
        self.most_arguments = max(self.most_arguments, len(arguments))
        self.emit(Opcode.LAUNCH, self.kernels[code], *work, len(arguments), *arguments)

    def assign(self, assign: AssignVariables, dying: list[Memory]) -> None:
        """Emits a parallel move: a source may be a variable, so all reads precede the writes."""
        moves: dict[int, int] = {}
        arrays: dict[int, int] = {}
        for variable, source in zip(assign.variables, assign.sources, strict=True):
            if not isinstance(source, HostValue):
                moves[self.variable(variable)] = self.size(source)
            elif source.dtype is None:
                arrays[self.variable(variable)] = self.variable(source.memory)
            else:
                moves[self.variable(variable)] = self.owned(source, dying)
        if arrays:
            self.emit(Opcode.STOP, self.request(PassOn(tuple(arrays), tuple(arrays.values()))))
        self.release(dying)
        moves = {target: source for target, source in moves.items() if target != source}
        for target, source in moves.items():
            if source in moves:
                moves[target] = spare = self.registers.new()
                self.emit(Opcode.MOVE, spare, source)
        for move in moves.items():
            self.emit(Opcode.MOVE, *move)

    def owned(self, value: HostValue, dying: list[Memory]) -> int:
        """The register of an address that stays valid until its new owner releases it."""
        memory = value.memory
        assert memory
        self.most_blocks += 1
        if memory.is_held and memory in self.made_at_the_top:
            memory.is_lasting = True  # it is made once, so keeping it costs less than copying it
        if memory.is_held and not memory.is_lasting:
            self.allocate(HostValue(value.shape, value.dtype, copy := Memory()), memory, False)
            return self.variable(copy)
        if memory in dying:
            dying.remove(memory)  # ownership moves, so the old owner does not release it
        elif not memory.is_lasting:
            self.emit(Opcode.RETAIN, self.variable(memory))
        return self.variable(memory)

    def result(self, value: HostValue) -> Result:
        assert value.memory
        shape = tuple(map(self.size, value.shape))
        is_as_made = self.shapes.get(value.memory) == shape
        return Result(
            self.variable(value.memory), None if is_as_made else shape, value.memory.is_new
        )
