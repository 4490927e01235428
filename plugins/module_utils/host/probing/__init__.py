"""Reads the machine: its system, driver, GPUs and memory."""
