"""The runner and the checker behind scripts/chaos."""
