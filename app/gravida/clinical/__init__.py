"""Fields, guidelines and the assessment. No web and no database."""
