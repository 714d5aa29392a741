"""A file becomes face frames and samples on one clock. Nothing here imports torch."""
