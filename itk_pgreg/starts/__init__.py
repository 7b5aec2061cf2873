"""From parts, an affine search or landmarks to a first set of warps."""
