"""Where a test's golden files are, and what they are called. Every pytest run imports this."""

import hashlib
import re
from pathlib import Path

NAME_LENGTH = 80


def folder_of(module: Path) -> Path:
    return module.parent / "golden" / module.stem


def name_of_test(node_id: str) -> str:
    return node_id.partition("::")[2].replace("::", ".")


def plain(test: str) -> str:
    return re.sub(r"[^\w.-]+", "-", test, flags=re.ASCII).strip("-")[:NAME_LENGTH]


def file_name(test: str) -> str:
    """Any system can hold it, and no two tests share it, even where capitals do not count."""
    if (name := plain(test)).lower() == test:
        return name
    return f"{name}-{hashlib.sha256(test.encode()).hexdigest()[:6]}"
