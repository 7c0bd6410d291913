"""The argv ABI, inside the sandbox: a fork server, and the process that it forks for each run."""
