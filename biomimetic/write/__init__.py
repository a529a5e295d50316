"""The write path: a `Draft` is analysed, planned as a `Change`, and committed."""
