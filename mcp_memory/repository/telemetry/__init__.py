"""The telemetry tables, and their queries."""
