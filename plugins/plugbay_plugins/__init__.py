"""The providers that ship with Plugbay, registered through the same hooks as any other."""
