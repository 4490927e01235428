"""The cable between hosts that share a model."""

# Each host tells its state on the first, and the ranks meet on the second.
STATE_PORT, MASTER_PORT = 29500, 29501
