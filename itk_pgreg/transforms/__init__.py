"""Maps between frames: thin-plate splines, control-grid warps, their inverses and their ITK forms."""
