"""Named settings, and the trained weights that ship with `base`."""
