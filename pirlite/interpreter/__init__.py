"""Runs lowered programs: instructions, plans, memory, scopes and the core."""
