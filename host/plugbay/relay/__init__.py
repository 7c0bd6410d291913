"""What travels between a server and a device, written once for both ends."""
