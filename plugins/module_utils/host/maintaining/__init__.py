"""System updates and reboots."""
