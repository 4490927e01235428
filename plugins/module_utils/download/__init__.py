"""Fetches images and weights into a folder of blobs. Hosts use it, and so does the controller for a bundle."""
