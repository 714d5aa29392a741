"""The five stages as plain functions, and the writing of their results. No Prefect here."""
