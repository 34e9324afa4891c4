"""Everything that only Linux offers: both backends, the launcher, the limits, and what hguard asks of the host."""
