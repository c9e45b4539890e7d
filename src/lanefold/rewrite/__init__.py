"""The rule language, its matcher and the driver that applies rules."""
