"""Reading spin configurations from the files that users have."""
