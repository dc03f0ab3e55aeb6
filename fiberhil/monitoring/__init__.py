"""What joins live instruments to diagnosis."""
