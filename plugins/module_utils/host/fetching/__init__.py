"""Brings images and weights to a host."""
