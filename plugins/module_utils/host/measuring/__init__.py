"""Benchmarks, tuning, metrics and the self-test."""
