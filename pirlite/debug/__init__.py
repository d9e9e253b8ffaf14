"""The debugging tools inspect, time and draw a program, and find the pass that broke it."""
