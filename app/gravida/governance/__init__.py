"""The promotion gate, replay, exports, erasure and retention."""
