"""The command line. Only the module of the command that runs is imported, to keep the start quick."""
