"""What every HTTP route shares: errors, limits, request bodies and metrics."""
