"""Protocols of EHRs and laboratories. Each translates to a `Patient` and from the answer."""
