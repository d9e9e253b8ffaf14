"""Prints pip constraints that hold each dependency to its lowest declared version."""

import re
import tomllib
from pathlib import Path

_FOR_DEVELOPERS = ("test", "bench", "docs", "lint")

text = (Path(__file__).parents[1] / "pyproject.toml").read_text("utf-8")
project = tomllib.loads(text)["project"]
extras = [x for name, x in project["optional-dependencies"].items() if name not in _FOR_DEVELOPERS]
for requirement in sorted(set(project["dependencies"]).union(*extras)):
    name, lowest = re.match(r"([\w.-]+)(?:\[\w+\])?>=([\d.]+)", requirement).groups()
    print(f"{name}=={lowest}")
