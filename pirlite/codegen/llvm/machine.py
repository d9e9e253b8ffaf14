"""Generates the native interpreter of host-function bytecode, which all programs share.

`i64 resume(i64 *registers, i64 **next_instruction, i64 *shared)` runs until it needs its caller,
and returns the reason. The next call continues from where it stopped.
"""

import functools
from typing import Any

from llvmlite import ir

from pirlite.codegen.llvm import workers
from pirlite.codegen.llvm.allocator import Allocator
from pirlite.codegen.llvm.function import FunctionBuilder, Loop
from pirlite.codegen.llvm.object_code import ObjectFile
from pirlite.codegen.llvm.values import I64, POINTER, Bytes, Condition, Index, Int, Words
from pirlite.runtime import bytecode
from pirlite.runtime.bytecode import INTEGER_DTYPES, Opcode
from pirlite.runtime.executable import ObjectCode
from pirlite.runtime.target import Target
from pirlite.runtime.threads import ALONE

_CLAIM_CYCLES = 4_000
_SHARED_CYCLES = 8_000
"""The least cost of a shared launch. A shorter one ends before another thread could help."""
_PAUSE_CYCLES = 20_000_000
_ITERATION_CYCLES = 1_000
_LARGEST = 2**63 - 1


@functools.cache
def machine_code(target: Target) -> ObjectCode:
    """Returns the compiled interpreter and worker loop for a target."""
    file = ObjectFile("machine", lambda: (str(write_module(target)), ""), target)
    return ObjectCode(("resume", "worker_loop"), file.data())


def write_module(target: Target) -> Any:
    module = ir.Module()
    _MachineWriter(FunctionBuilder(module, "resume", [POINTER] * 3, target, I64)).write()
    workers.write_worker_loop(FunctionBuilder(module, "worker_loop", [POINTER, I64], target))
    return module


class _MachineWriter:
    """Emits the interpreter's `resume` function."""

    running: Loop
    words: Words
    """The operand words of the current instruction, which follow its opcode."""

    def __init__(self, f: FunctionBuilder) -> None:
        self.f = f
        self.registers, self.entry, self.shared = (Words(f.builder, x) for x in f.function.args)
        self.shared_word = Int(f.builder, f.builder.ptrtoint(self.shared.ir, I64))
        self.next, self.reason = f.variable(self.entry.words(0)), f.variable(f.integer(0))
        self.allocator = Allocator(f, self.registers)

    def write(self) -> None:
        f, has_workers = self.f, self.shared_word > ALONE
        with f.when(has_workers):
            workers.set_active(f, self.shared, True)
        with f.forever() as self.running:
            self.words = self.next.value + 1
            for opcode in f.switch(self.next.value[0], Opcode):
                self.next.value = self.words + self.instruction(opcode)
        with f.when(has_workers):
            workers.set_active(f, self.shared, False)
        self.entry[0] = self.next.value
        f.finish(self.reason.value)

    def operand(self, position: Index) -> Int:
        return self.registers[self.words[position]]

    def memory(self, position: int) -> Bytes:
        return Bytes(self.f.builder, self.registers.words(self.words[position]).ir)

    def give(self, result: Int | Condition) -> None:
        emit = self.f.builder
        self.registers[self.words[0]] = Int(emit, emit.zext(result.ir, I64))

    def stop_if(self, condition: Condition, reason: Index) -> None:
        self.reason.value = self.f.integer(reason)
        self.running.leave_if(condition)

    def instruction(self, opcode: Opcode) -> Index:
        """Emits an opcode's handler. Returns the offset from its operands to the next opcode."""
        f, words, registers, allocator = self.f, self.words, self.registers, self.allocator
        match opcode:
            case Opcode.SELECT:
                self.give(f.select(self.operand(1).differs(0), self.operand(2), self.operand(3)))
                return 4
            case Opcode.MOVE:
                self.give(self.operand(1))
                return 2
            case Opcode.LOAD:
                for kind in f.switch(words[3], range(len(INTEGER_DTYPES))):
                    loaded = self.memory(1).integer(words[2], dtype := INTEGER_DTYPES[kind])
                    self.give(loaded.differs(0) if dtype.kind == "b" else loaded)
                return 4
            case Opcode.STORE:
                for kind in f.switch(words[3], range(len(INTEGER_DTYPES))):
                    self.memory(1).set_integer(words[2], self.operand(0), INTEGER_DTYPES[kind])
                return 4
            case Opcode.JUMP_UNLESS:
                return f.select(self.operand(0).equals(0), words[1], f.integer(0)) + 2
            case Opcode.REPEAT_IF:
                is_due = (cycles := registers[bytecode.CYCLES] + _ITERATION_CYCLES) > _PAUSE_CYCLES
                registers[bytecode.CYCLES] = f.select(is_due, f.integer(0), cycles)
                self.stop_if(is_due, bytecode.PAUSE)
                return f.select(self.operand(0).differs(0), words[1], f.integer(0)) + 2
            case Opcode.CHECK:
                self.stop_if(self.operand(0) > self.operand(1), words[2])
                return 3
            case Opcode.STOP:
                self.next.value = words + 1
                self.stop_if(f.integer(0).equals(0), words[0])
                return 1
            case Opcode.RESET:
                allocator.reset()
                return 0
            case Opcode.ALLOCATE:
                registers[bytecode.WANTED_BYTES] = size = allocator.rounded(self.operand(1))
                index = allocator.first_gap(size)
                self.stop_if(index >= registers[bytecode.BLOCK_COUNT], bytecode.NEEDS_MEMORY)
                self.give(allocator.insert(index, size))
                return 2
            case Opcode.RETAIN | Opcode.RELEASE:
                (allocator.retain if opcode is Opcode.RETAIN else allocator.release)(
                    self.operand(0)
                )
                return 1
            case Opcode.HAS_ONE_OWNER:
                self.give(
                    allocator.block(allocator.find(self.operand(1)))[bytecode.OWNERS].equals(1)
                )
                return 2
            case Opcode.COPY:
                f.copy_bytes(self.memory(0), self.memory(1), count := self.operand(2))
                registers[bytecode.CYCLES] += count // 8
                return 3
            case Opcode.LAUNCH:
                with f.when(self.operand(1) > 0):
                    self.launch(self.operand(0), self.operand(1), self.operand(2))
                return words[3] + 4
        self.give(_computed(f, opcode, self.operand(1), self.operand(2)))
        return 3

    def launch(self, kernel: Int, tasks: Int, task_cycles: Int) -> None:
        f, registers, arguments = self.f, self.registers, self.registers.words(bytecode.ARGUMENTS)
        task_cycles = f.min(f.max(task_cycles, 1), _PAUSE_CYCLES)
        is_large = (tasks * task_cycles >= _SHARED_CYCLES) & (registers[bytecode.THREADS] > 1)
        is_large &= (tasks > 1) & (tasks <= workers.MAX_TASKS)
        self.stop_if(is_large & self.shared_word.equals(0), bytecode.NEEDS_WORKERS)
        registers[bytecode.LAUNCHES] += 1
        registers[bytecode.CYCLES] += tasks * task_cycles
        for index in f.range(0, self.words[3]):
            arguments[index] = self.operand(index + 4)
        for is_shared in f.either(is_large & (self.shared_word > ALONE)):
            if is_shared:
                grain = f.max(f.integer(_CLAIM_CYCLES) // task_cycles, 1)
                workers.share(f, self.shared, kernel, arguments, tasks, grain)
            else:
                f.call(kernel, ir.VoidType(), arguments.ir, I64(0), tasks.ir, I64(0))


def _computed(f: FunctionBuilder, opcode: Opcode, left: Int, right: Int) -> Int | Condition:
    emit = f.builder
    match opcode:
        case Opcode.ADD | Opcode.SUBTRACT:
            name = "llvm.sadd.sat.i64" if opcode is Opcode.ADD else "llvm.ssub.sat.i64"
            return Int(emit, f.intrinsic(name, I64, left.ir, right.ir))
        case Opcode.MULTIPLY:
            both = emit.smul_with_overflow(left.ir, right.ir)
            is_negative = Int(emit, emit.xor(left.ir, right.ir)) < 0
            limit = f.select(is_negative, f.integer(-_LARGEST), f.integer(_LARGEST))
            product, overflows = (emit.extract_value(both, index) for index in range(2))
            return Int(emit, emit.select(overflows, limit.ir, product))
        case Opcode.FLOOR_DIVIDE | Opcode.REMAINDER | Opcode.TRUNCATING_DIVIDE:
            return _divided(f, opcode, left, right)
        case Opcode.GCD:
            first, second = f.variable(left), f.variable(right)
            with f.forever() as euclid:
                euclid.leave_if(second.value.equals(0))
                first.value, second.value = second.value, first.value % second.value
            return first.value
        case Opcode.SCALE:
            double = ir.DoubleType()
            product = emit.fmul(emit.sitofp(left.ir, double), emit.bitcast(right.ir, double))
            return Int(emit, f.intrinsic("llvm.fptosi.sat.i64.f64", I64, product))
        case Opcode.NARROW:
            spare = (64 - right).ir
            return Int(emit, emit.ashr(emit.shl(left.ir, spare), spare))
        case Opcode.AND | Opcode.OR | Opcode.XOR:
            join = {Opcode.AND: emit.and_, Opcode.OR: emit.or_, Opcode.XOR: emit.xor}[opcode]
            return Int(emit, join(left.ir, right.ir))
    simple = {
        Opcode.WRAPPING_ADD: Int.__add__,
        Opcode.WRAPPING_MULTIPLY: Int.__mul__,
        Opcode.MINIMUM: f.min,
        Opcode.MAXIMUM: f.max,
        Opcode.LESS: Int.__lt__,
        Opcode.AT_MOST: Int.__le__,
        Opcode.EQUAL: Int.equals,
        Opcode.DIFFERENT: Int.differs,
    }
    result: Int | Condition = simple[opcode](left, right)  # type: ignore[operator]
    return result


def _divided(f: FunctionBuilder, opcode: Opcode, left: Int, right: Int) -> Int:
    """Emits a division or remainder that avoids the processor's traps on divisors 0 and -1."""
    emit, zero = f.builder, f.integer(0)
    is_special = right.equals(0) | right.equals(-1)
    divisor = f.select(is_special, f.integer(1), right)
    quotient = Int(emit, emit.sdiv(left.ir, divisor.ir))
    rest = left - quotient * divisor
    is_over = rest.differs(0) & (Int(emit, emit.xor(rest.ir, right.ir)) < 0)
    if opcode is Opcode.REMAINDER:
        return rest + f.select(is_over, right, zero)
    if opcode is Opcode.FLOOR_DIVIDE:
        quotient -= f.select(is_over, f.integer(1), zero)
    return f.select(is_special, left * right, quotient)
