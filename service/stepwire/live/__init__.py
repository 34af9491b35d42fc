"""Running messages: Redis, its scripts, and the viewers that follow them."""
