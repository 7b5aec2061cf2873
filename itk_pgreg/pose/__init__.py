"""The turn, mirror, scale, shift and polarity of each image, and the frame that the set shares."""
