"""What is signed and stored: the genesis, the records that follow it, and their database."""
