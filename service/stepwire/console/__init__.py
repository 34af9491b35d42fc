"""The console: server-rendered pages on the live service and the turn log."""
