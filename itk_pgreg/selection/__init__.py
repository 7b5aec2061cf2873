"""Choosing among parts and their candidates (thesis, sections 3.3 and 4.1, and chapter 5)."""
