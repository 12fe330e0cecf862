"""The messages of the protocol, generated from proto/troupe/v1."""
