"""`plugbay serve`: it admits accounts, answers single model calls and charges for them."""
