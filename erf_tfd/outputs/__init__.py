"""A run's results become tables and a submission."""
