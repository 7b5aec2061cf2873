"""What is learnt from a registered set: its means, shape and appearance, and how well its images fit."""
