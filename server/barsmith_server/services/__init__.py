"""The gRPC services: `barsmith.v1`, and the Open Inference Protocol beside it."""
