"""Stage 2: turn recorded calls into instructions on memory, and group those into loops."""
