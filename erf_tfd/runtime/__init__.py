"""Use the machine: devices, threads, timing and progress bars."""
