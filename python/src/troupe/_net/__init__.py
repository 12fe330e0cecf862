"""Sockets, frames and the thread that reads them; gRPC to the head."""
