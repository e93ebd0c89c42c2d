"""The table of tile operations that records accesses and computes nothing."""
