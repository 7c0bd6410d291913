"""The built-in models. Each module has `open_model(name, host, account)`."""
