"""The files of a SuperKernel dump."""
