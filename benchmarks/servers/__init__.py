"""What the serving benchmarks share: the load, the servers, and the callers that drive them."""
