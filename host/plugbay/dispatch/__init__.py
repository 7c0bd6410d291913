"""The call path: admit, commit the intent, run, commit the receipt."""
