"""This package has the places where tensors live and kernels run: the CPU, and the devices."""
