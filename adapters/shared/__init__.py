"""What the adapters have in common, written once for both frameworks."""
