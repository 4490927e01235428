"""The dispatcher: it reads each request that comes to a gateway, chooses its way, and counts its tokens."""
