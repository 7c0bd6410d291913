"""The collaboration runtime: a model works in the apps that a person has open."""
