"""The built-in package formats. `layouts` puts the others together."""
