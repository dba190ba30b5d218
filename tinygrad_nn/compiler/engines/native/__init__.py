"""The native engine: it writes each kernel in LLVM's language, and llvmlite compiles that.

Read `ir.py`, `loops.py`, `products.py`, then `engine.py`. Only `machine.py` imports llvmlite.
"""
