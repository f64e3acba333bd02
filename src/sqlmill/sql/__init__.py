"""What SQL text does, told from its words alone."""
