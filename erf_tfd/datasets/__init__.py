"""Folders, lists and data sets become videos and labels."""
