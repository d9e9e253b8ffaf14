"""Tools for looking into a program: its values, its time and its picture."""
