"""What the phases stand on: building, emulating, checking and timing kernels."""
