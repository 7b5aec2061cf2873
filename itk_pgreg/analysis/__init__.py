"""Measurements on landmarks, and errors against annotations."""
