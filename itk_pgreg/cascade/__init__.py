"""Viscous and scale-cascaded alignment of a pair of images (Yang and Ravela, 2009)."""
