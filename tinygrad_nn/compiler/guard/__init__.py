"""Find all that a step could read or do, so that a replay of it is never stale."""
