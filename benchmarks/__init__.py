"""Benchmarks. They use the same real servers as the tests."""
