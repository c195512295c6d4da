"""Float32 CPU routines in numba, for the few operations on which torch's are slow. Each equals a plain formula."""
