"""Compares models on their real runtimes. The build embeds this package, and `verify/script.cpp` runs it."""
