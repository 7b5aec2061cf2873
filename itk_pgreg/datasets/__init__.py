"""Generated images whose correspondence is known."""
