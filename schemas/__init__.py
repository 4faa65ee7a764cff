"""Messages, identifiers and settings."""
