"""What hguard keeps: the ledger, recordings, and where they lie."""
