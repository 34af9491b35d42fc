"""The contract as pure code: no I/O and no clock."""
