"""From rankings to a prompt: attention, levels of detail, packing and the session's state."""
