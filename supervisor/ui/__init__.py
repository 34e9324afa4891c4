"""Live views of the ledger."""
