"""Statistical models of a registered set."""
