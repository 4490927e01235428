"""The proxy, relay and connector through which clients reach the models."""
