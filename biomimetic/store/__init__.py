"""The ledger, the vector index and the embedders. Internal."""
