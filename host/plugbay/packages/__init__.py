"""Packages: reading them, storing them by digest, and preparing their environments."""
