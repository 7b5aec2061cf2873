"""Parts, and the search for their candidate matches (thesis, section 3.2)."""
