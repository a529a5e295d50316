"""Measure biomem against the usual retrieval stacks, on public data sets in their publishers' formats."""
