"""The tests that several phases run on their attention kernels."""
