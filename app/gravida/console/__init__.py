"""The web console: pages for people, on the same domain code as the API."""
