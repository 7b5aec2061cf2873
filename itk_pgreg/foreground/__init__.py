"""Telling an object from what lies behind it, for sets in which that hides what the images share."""
