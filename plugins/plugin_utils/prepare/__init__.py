"""The preparing roles. Each has a module here with its record, `ROLE`, and its decision; roles.py collects them."""
