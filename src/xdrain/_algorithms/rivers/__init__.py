"""The network of streams: its links, their orders and their lines."""
