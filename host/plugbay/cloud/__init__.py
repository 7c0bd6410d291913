"""This machine's side of the cloud track: the device, and the clients of a server."""
