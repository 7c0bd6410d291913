"""Workers: starting them, talking to them, and sharing a bounded number of them fairly."""
