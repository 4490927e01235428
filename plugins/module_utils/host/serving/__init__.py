"""Runs a host's servers: the switch, the supervisor, and what watches them."""
