"""Turn a rectangle into a cross, and see which bands of deformation did the work."""

import numpy as np

import itk_pgreg

y, x = np.abs(np.indices((128, 128)) - 63.5)
rectangle = (y < 18) & (x < 30)
cross = (np.minimum(y, x) < 10) & (np.maximum(y, x) < 34)

found = itk_pgreg.align(rectangle, cross)
for ring, band in enumerate(found.bands):
    print(f"ring {ring} removed {(band.errors[0] - band.errors[-1]) / found.errors[0]:.0%} of the error")
print("the rectangle's corner went to", np.round(found.template_to_target.TransformPoint((34.0, 46.0)), 1))
