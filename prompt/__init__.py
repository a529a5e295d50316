"""Scored text and a budget in, a prompt out. Pure functions that know no store and no framework."""
