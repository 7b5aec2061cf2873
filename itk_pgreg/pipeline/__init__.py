"""The order of the stages: `learn` a set, `fit` an image, and choose among `hypotheses`."""
