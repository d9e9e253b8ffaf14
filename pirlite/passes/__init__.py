"""Passes: functions that edit a program in place. Lowering makes a new one."""
