"""The account simulator, compiled with numba, and the rules that turn a target into orders."""
