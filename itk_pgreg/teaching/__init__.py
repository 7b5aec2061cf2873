"""What marks teach: detectors, a shape prior, refits, and which points to doubt."""
