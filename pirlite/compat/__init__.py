"""This package has stand-ins for other runtimes' Python APIs. Each must be imported by name."""
