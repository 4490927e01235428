"""The controller's side of bench, tune and selftest."""
