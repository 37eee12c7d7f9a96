"""The bundled models, and the recipes that rebuild them."""
