"""The networks. Each module of the paper's section 3 has a file of its name."""
