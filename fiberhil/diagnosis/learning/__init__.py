"""Training, scoring, comparing and saving models."""
