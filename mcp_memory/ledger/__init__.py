"""The opt-in record of MCP messages and model calls, byte for byte but for secrets."""
