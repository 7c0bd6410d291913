"""The host's API as JSON-RPC, for programs in other languages."""
