"""The model loop: a conversation whose every step is committed before the next."""
