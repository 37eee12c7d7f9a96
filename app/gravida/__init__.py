"""Clinical decision support for diabetes and gestational diabetes."""
