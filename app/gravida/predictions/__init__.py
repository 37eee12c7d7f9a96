"""Answering, and the log of every answer."""
