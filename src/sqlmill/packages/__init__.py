"""Installing a project's packages, and telling which of them are missing."""
