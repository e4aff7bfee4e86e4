"""Cui's ordinal mixture."""
