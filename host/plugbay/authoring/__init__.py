"""What an author uses on a working folder: `new`, `check` and cases."""
