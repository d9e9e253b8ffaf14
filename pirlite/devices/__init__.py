"""The places where tensors live and kernels run: the CPU, and devices with memory of their own."""
