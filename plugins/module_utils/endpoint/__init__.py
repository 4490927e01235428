"""A client, checks and load for any OpenAI-compatible URL. Hosts and the controller both use it."""
