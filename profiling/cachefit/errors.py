"""Which exceptions blame the user's input, and which a run that failed. Any other is a bug."""

BAD_INPUT = (ValueError, FileNotFoundError, IsADirectoryError, NotADirectoryError, PermissionError)
FAILED_RUN = (RuntimeError, OSError, MemoryError, ArithmeticError)
