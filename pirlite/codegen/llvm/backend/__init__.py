"""Defines the LLVM backend: the ordered table of which schedule runs which ops."""

from pirlite.codegen.formulas.members import has_formula
from pirlite.codegen.fused import FusedSchedule
from pirlite.codegen.llvm.backend import along_axes, creating, movement, products, selecting
from pirlite.codegen.llvm.backend.entries import plain
from pirlite.codegen.llvm.compiler import Compiler
from pirlite.codegen.llvm.own.registry import own_kernel_of
from pirlite.codegen.llvm.own.schedule import OwnSchedule
from pirlite.codegen.llvm.schedules.extern import ExternSchedule, PooledCodeSchedule
from pirlite.codegen.llvm.schedules.rows import VectorRowKernel
from pirlite.codegen.registry import Backend, Kernel
from pirlite.dialects import code_pool, extern
from pirlite.ir.op import Op

# The first kernel that accepts an op gets it.
BACKEND = Backend(
    "llvm",
    [
        plain(Op, OwnSchedule, accepts=lambda op: own_kernel_of(op) is not None),
        *products.KERNELS,
        Kernel(
            Op,
            lambda op, counter: FusedSchedule(op, Compiler(counter), VectorRowKernel),
            accepts=has_formula,
        ),
        plain(extern.ExternCall, ExternSchedule, accepts=lambda op: True),
        plain(code_pool.LaunchCode, PooledCodeSchedule, accepts=lambda op: True),
        *along_axes.KERNELS,
        *movement.KERNELS,
        *creating.KERNELS,
        *selecting.KERNELS,
    ],
)
