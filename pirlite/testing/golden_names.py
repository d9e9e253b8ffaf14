"""These helpers name a test's golden files and their folder. Every pytest run imports them."""

import hashlib
import re
from pathlib import Path

NAME_LENGTH = 80


def folder_of(module: Path) -> Path:
    """Returns the folder that holds a test module's golden files."""
    return module.parent / "golden" / module.stem


def name_of_test(node_id: str) -> str:
    return node_id.partition("::")[2].replace("::", ".")


def plain(test: str) -> str:
    """Returns a test's name cut to `NAME_LENGTH`, with unsafe characters replaced by dashes."""
    return re.sub(r"[^\w.-]+", "-", test, flags=re.ASCII).strip("-")[:NAME_LENGTH]


def file_name(test: str) -> str:
    """Returns a portable file name that no other test gets, even on a case-insensitive system."""
    if (name := plain(test)).lower() == test:
        return name
    return f"{name}-{hashlib.sha256(test.encode()).hexdigest()[:6]}"
