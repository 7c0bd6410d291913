"""`plugbay serve`: the model gateway, and the cloud track's runs, relay and governance."""
