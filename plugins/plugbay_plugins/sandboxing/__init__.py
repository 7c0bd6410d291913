"""What the sandbox back ends share. Only `supervised` imports the host."""
