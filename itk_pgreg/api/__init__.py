"""The public functions and classes. Points here are in ITK's order, ``(x, y[, z])``."""
