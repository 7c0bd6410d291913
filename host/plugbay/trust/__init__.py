"""What people have decided: grants, secrets, reviews and trusted publishers."""
