"""Defines the base class of the schedules that take no epilogue."""

from abc import abstractmethod
from typing import Any

from pirlite.codegen.launch import Schedule
from pirlite.codegen.llvm.compiler import Compiler


class PlainSchedule(Schedule):
    """A schedule that takes no epilogue."""

    @abstractmethod
    def __init__(self, op: Any, compile: Compiler) -> None: ...

    @staticmethod
    def accepts(op: Any) -> bool:
        return True
