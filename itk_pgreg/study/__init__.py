"""The inputs of a job and its result folder: sources, the stored format, migrations and the store."""
