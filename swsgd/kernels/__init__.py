"""The tile operations, written once and compiled for each instruction set."""
