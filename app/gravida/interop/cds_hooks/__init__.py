"""CDS Hooks 2.0: the diabetes-risk service."""
