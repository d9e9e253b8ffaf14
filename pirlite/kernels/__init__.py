"""What a kernel is: how it is registered and found, and how it is launched."""
