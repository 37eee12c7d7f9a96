"""API keys, roles, and the routes that need them."""
