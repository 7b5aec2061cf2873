"""Graphs of parts with Gaussian arcs, and their exact best match (thesis, section 3.1)."""
