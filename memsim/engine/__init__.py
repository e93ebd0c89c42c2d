"""The compiled simulator, built once for each instruction set from the same parts."""
