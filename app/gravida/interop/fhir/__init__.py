"""FHIR R4: reading a record, and the $assess operation."""
