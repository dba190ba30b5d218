"""Stage 1: record the NumPy calls that some code makes (`tracer`), and print them (`export`)."""
