"""What a memory has learned of tools, replies and strategies."""
