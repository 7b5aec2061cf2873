"""Recognition of individuals by their pattern. Photographs are plane, so this package is too."""
