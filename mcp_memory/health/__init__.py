"""Whether each component works, and how requests have fared: for `diagnostics_health`, `doctor` and `/metrics`."""
