"""Check the user's data against a model before any step, and put it in the steps' form."""
