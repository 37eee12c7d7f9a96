"""The model document and its forward pass."""
