"""Types, facts, standing instructions, consolidation and engrams. Internal."""
