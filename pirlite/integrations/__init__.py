"""pirlite as an engine of other tools. Each module is imported only by its own name."""
