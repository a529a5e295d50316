"""Routes that propose candidates, and the ranker that orders them. Internal."""
