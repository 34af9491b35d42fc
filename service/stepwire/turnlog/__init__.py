"""The turn log: what is kept in SQL after a turn, and who may read it. See docs/turn-log.md."""
