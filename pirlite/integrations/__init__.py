"""This package makes pirlite an engine of other tools. Each module must be imported by name."""
