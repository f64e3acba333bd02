"""Files to a Manifest."""
