"""The home: the folder that holds a host's packages, journal and locks."""
