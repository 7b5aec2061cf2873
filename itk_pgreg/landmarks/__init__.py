"""The user's marks, and their transfer through the atlas to every image (thesis, chapter 6)."""
