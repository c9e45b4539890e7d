"""What can be known of a value without running it."""
