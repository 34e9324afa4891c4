"""What hguard keeps: the ledger, recordings, locks, and where they lie."""
