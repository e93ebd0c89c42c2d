"""Workloads and their data: built-in sets, downloads and users' files."""
