"""The host function: the code that checks sizes, places buffers and runs the launches."""
