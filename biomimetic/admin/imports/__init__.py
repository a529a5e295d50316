"""Store what the importers have read."""
