"""The parts of the PGReg module that need no Qt."""
