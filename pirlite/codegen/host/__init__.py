"""This package makes host functions, which check sizes, place buffers and run the launches."""
