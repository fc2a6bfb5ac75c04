"""The server's tests. Each starts servers of its own, on free loopback ports."""
