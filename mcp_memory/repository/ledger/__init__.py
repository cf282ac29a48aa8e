"""The ledger table, and its queries."""
