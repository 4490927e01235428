"""Every document that passes between controller and host or is stored, and the rules that both sides share."""
