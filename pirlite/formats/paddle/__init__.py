"""Paddle 3's files: the program in PIR's JSON, and the weights in `.pdiparams`."""
