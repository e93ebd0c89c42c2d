"""Nested windows: memory as the cache for rows that are slow to load."""
