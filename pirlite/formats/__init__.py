"""Reading programs from files."""
