"""Genuine recordings become a labelled set of forgeries, in the DDL-AV layout."""
