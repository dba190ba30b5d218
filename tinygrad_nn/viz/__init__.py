"""Pictures, explanations and plots. Read `diagram`, then `graph/`, then `explain/`."""
