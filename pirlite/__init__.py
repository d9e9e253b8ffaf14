from pirlite.dialects.builder import Builder
from pirlite.formats.load import load
from pirlite.ir.parser import parse
from pirlite.ir.errors import PirliteError
