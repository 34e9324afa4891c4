"""A scripted stand-in for a model, on loopback, that real agent programs can talk to."""
