"""This package computes facts about a program. An analysis never changes the program."""
