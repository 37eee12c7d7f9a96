"""Model versions, and which one of each model is active."""
