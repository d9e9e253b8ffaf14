"""This package reads and writes Paddle 3's files: PIR's JSON program, and `.pdiparams` weights."""
