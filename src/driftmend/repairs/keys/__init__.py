"""Repairs that make chosen target rows equal to their source."""
