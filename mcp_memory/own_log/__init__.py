"""What this program says of itself on standard error. It holds no content, whatever the level or the logger."""
