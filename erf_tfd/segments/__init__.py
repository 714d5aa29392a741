"""The network's outputs become segments and a verdict. Nothing here imports torch."""
