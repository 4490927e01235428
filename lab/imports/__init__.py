"""Checks `sparkfleet import` against real bash and real Compose, and on generated input."""
