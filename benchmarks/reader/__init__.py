"""Train the reader: `python -m benchmarks.reader`."""
