"""Fit a conversation into a token budget, in a form that providers accept."""
