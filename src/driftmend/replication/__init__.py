"""Built-in replication.

Capture stores the keys that changed at the source as batches in the state. Each target's applier reads those
keys' present rows and writes them, so a batch can be applied twice, and late, without harm.
"""
