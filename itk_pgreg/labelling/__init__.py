"""Fitting an image to a learnt model, judging the fit, and transferring marks (thesis, chapter 6)."""
