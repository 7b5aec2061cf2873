"""Pictures, affine maps, filters and sampling.

Axis order is NumPy's throughout the algorithms: an image is ``(channels, [z,] y, x)`` and a point is
``([z,] y, x)``. A list of points is ``(n, D)``; a field of points is ``(D, *grid)``. ITK's
``(x, y[, z])`` order appears only in files, in ITK's own objects and in the public functions.
"""
