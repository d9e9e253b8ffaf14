"""This package reads and writes programs in Paddle's, ONNX's and pirlite's own formats."""
