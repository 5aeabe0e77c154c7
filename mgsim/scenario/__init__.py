"""Scenario files: reading, checking and replaying them."""
