"""Stand-ins for the Python APIs of other runtimes. Each is imported only by its own name."""
