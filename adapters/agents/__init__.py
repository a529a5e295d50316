"""Memory for other agents: an MCP server, and Claude Code's hook."""
