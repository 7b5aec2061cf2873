"""Formulas and shape statistics on landmarks, sizes of structures, and errors against annotations."""
