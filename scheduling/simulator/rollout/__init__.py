"""What the controllers do once a manifest is applied: which pods they create and delete, and in what order."""
